"""Random shapes, strides, types, frames and options through the public calls, also under bounds checks."""

import contextlib
import itertools
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from catalogue.members import ALL, IMAGE, partners, plain, same_keypoints
from fuzz import inputs
from fuzz.trials import needs_fork, pick, survive

import tiepoint as tp
from tiepoint.core.geometry import MODELS
from tiepoint.geometry.estimate import ESTIMATORS

pytestmark = [pytest.mark.kernels, needs_fork]
THRESHOLDS = *[None] * 8, 5e-324, 1e-100, 1e-30, 3, 1e15, 1e300


def every(role):
    return pytest.mark.parametrize("name", plain(role))


def twins(rng):
    """One image twice: as a plain array, and lying otherwise in memory."""
    pixels = inputs.pixels(rng)
    meaning = inputs.meaning(rng, pixels)
    return tp.Image(pixels, **meaning), tp.Image(inputs.scattered(rng, pixels), **meaning)


@contextlib.contextmanager
def refusing(*causes):
    """Allows a refusal only for one of these causes."""
    try:
        yield
    except tp.TiepointError as error:
        if not any(cause in str(error) for cause in causes):
            raise


@dataclass
class Given:
    """A caller's own detector."""

    keypoints: tp.Keypoints
    name = "given"
    upright = True

    def detect(self, space):
        return self.keypoints


@every(ALL.detectors)
def test_detectors(name):
    def case(rng):
        (image, twin), detector = twins(rng), inputs.options(rng, ALL.detectors[name])
        options = {"max_features": pick(rng, [1, 17, 300]), "spread": pick(rng, [0, 0.55, 1])}
        found = tp.detect(image, detector, **options)
        assert len(found) <= options["max_features"] and (found.scales > 0).all(), detector
        assert ((found.xy >= -0.5) & (found.xy <= np.subtract(image.size, 0.5))).all(), detector
        assert same_keypoints(found, tp.detect(twin, detector, **options)), detector

    survive(name, case, 12)


@every(ALL.refiners)
def test_refiners(name):
    def case(rng):
        (image, twin), refiner = twins(rng), inputs.options(rng, ALL.refiners[name])
        method = [Given(inputs.keypoints(rng, image.size)), refiner]
        with refusing("frames has a NaN or infinite"):  # turned or stretched beyond float32
            assert same_keypoints(tp.detect(image, method), tp.detect(twin, method)), refiner

    survive(name, case, 8)


@every(ALL.descriptors)
def test_descriptors(name):
    def case(rng):
        (image, twin), descriptor = twins(rng), inputs.options(rng, ALL.descriptors[name])
        method, keypoints = [descriptor], inputs.keypoints(rng, image.size)
        if "dog" not in accepted:  # it takes any frame of a region's area
            method.insert(0, inputs.options(rng, ALL.detectors[pick(rng, accepted)]))
            found, stretch = tp.detect(image, method[0], max_features=17), pick(rng, [1, -1, 1e4, 1e19])
            keypoints = tp.Keypoints(found.xy, found.frames * [stretch, 1 / stretch], found.scores)
        rows = tp.describe(image, keypoints, method).descriptors
        assert len(rows) == len(keypoints) and np.isfinite(rows).all(), descriptor
        assert np.array_equal(rows, tp.describe(twin, keypoints, method).descriptors), descriptor

    accepted = partners(name)
    survive(name, case, 8)


def test_tiles_of_huge_images(monkeypatch):
    monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 0)
    monkeypatch.setattr("tiepoint.pipeline.tiled.TILE", 128)

    def case(rng):
        image, method = twins(rng)[1], [pick(rng, plain(ALL.detectors)), pick(rng, ["sift", "orb", "akaze"])]
        assert len(tp.extract(image, method, max_features=17)) <= 17
        keypoints = inputs.keypoints(rng, image.size)
        assert len(tp.describe(image, keypoints, method).descriptors) == len(keypoints)

    survive("tiles", case, 12)


@every(ALL.matchers)
def test_matchers(name):
    def case(rng):
        width, metric = pick(rng, [1, 2, 3, 4, 5, 31, 32, 33, 61, 128, 129, 531, 4099]), "l2"
        if (kind := pick(rng, inputs.TYPES)) in ("u1", "?") and rng.random() < 0.5:
            metric = "hamming"
        counts = rng.choice([0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 63, 64, 65, 257], 2)
        rows = np.split(inputs.typed(rng, inputs.pattern(rng, counts.sum(), width), kind), counts[:1])
        a, b = (
            tp.Features(inputs.keypoints(rng, 100, len(part)), inputs.scattered(rng, part), metric)
            for part in rows
        )
        matcher, ratio = inputs.options(rng, ALL.matchers[name]), pick(rng, [1e-300, 0.8, 1, 1])
        with refusing("NaN or infinite", "beyond 1e300"):
            found = tp.match_descriptors(a, b, matcher=matcher, ratio=ratio, mutual=rng.random() < 0.5)
            assert ((found.indices >= 0) & (found.indices < counts)).all()
            assert ((found.scores >= 0) & (found.scores <= 1)).all()

    survive(name, case, 300)


@every(ALL.filters)
def test_filters(name):
    def case(rng):
        a, b = (inputs.keypoints(rng, 300, pick(rng, [1, 2, 16, 17, 300])) for _ in "ab")
        count, chosen = pick(rng, [0, 1, 2, 7, 16, 17, 300]), inputs.options(rng, ALL.filters[name])
        rows = rng.integers(0, (len(a), len(b)), (count, 2))
        if rng.random() < 0.5:
            b, rows = a, rows[:, [0, 0]]
        kept = chosen.keep(a, b, tp.Matches(rows, rng.random(count)))
        assert kept.shape == (count,) and kept.dtype == bool

    survive(name, case, 60)


@pytest.mark.parametrize("role", ["detectors", "refiners", "descriptors", "matchers", "filters"])
def test_options_of_any_number_type(role):
    entries, a = getattr(ALL, role), tp.extract(IMAGE[:64, :64], "sift", max_features=9)
    for name, real in itertools.product(plain(entries), (np.float16, Fraction)):
        usual = vars(entries[name]())
        odd = {key: real(value) for key, value in usual.items() if type(value) is float}
        odd |= {key: np.min_scalar_type(n).type(n) for key, n in usual.items() if type(n) is int}
        if odd and role in ("matchers", "filters"):
            tp.match(a, a, model="translation", **{role.replace("matchers", "matcher"): entries[name](**odd)})
        elif odd:
            tp.extract(IMAGE[:64, :64], [entries[name](**odd)], max_features=9)


def test_estimate():
    def case(rng):
        count, model = pick(rng, [0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70]), pick(rng, ["auto", *MODELS])
        a = inputs.cloud(rng, count)
        b = pick(rng, [a, a + rng.normal(3, 0.3, a.shape), a[:, ::-1], inputs.cloud(rng, count)])
        options = {
            "cameras": (inputs.camera(rng),) * 2 if model == "essential" or rng.random() < 0.2 else None,
            "threshold": pick(rng, THRESHOLDS),
            "scores": pick(rng, [None, inputs.wild(rng, count, 1, 0.5)]),
            "sizes": pick(
                rng, [None] * 3 + [((500, 500),) * 2, ((1, 1), (10**9, 1)), ((1e-300, 1e300),) * 2]
            ),
            "estimator": pick(rng, ["magsac", *ESTIMATORS]),
            "tries": pick(rng, [1, 1, 10**30]),
        }
        with refusing("threshold must"):
            found = tp.estimate(inputs.scattered(rng, a), b, model=model, **options)
            assert len(found.inliers) == count and found.inliers.sum() == len(found.points_a)
            assert (np.isfinite(found.matrix).all() and np.isfinite(found.rms)) if found else found.reason

    survive("estimate", case, 100)


def test_locate():
    def case(rng):
        count, camera = pick(rng, [0, 3, 4, 5, 8, 16, 17, 50]), inputs.camera(rng)
        points = inputs.cloud(rng, count, 3)
        seen = np.nan_to_num(points[:, :2] / (points[:, 2:] + 900) * 500 + 250)
        pixels, threshold = pick(rng, [seen, inputs.cloud(rng, count)]), pick(rng, THRESHOLDS)
        with refusing("threshold must"):
            pose = tp.locate(pixels, inputs.scattered(rng, points), camera, threshold=threshold)
            assert np.isfinite([*pose.rotation, pose.translation]).all() if pose else pose.reason

    survive("locate", case, 40)


def test_warp():
    def case(rng):
        (image, twin), matrix, shape = twins(rng), inputs.matrix(rng), inputs.shape(rng)
        options = {"fill": pick(rng, [None, None, 1, np.nan, -1e300])}
        options["interpolation"] = pick(rng, ["cubic", "cubic", "nearest"])
        with refusing("singular", "fill"):
            result = tp.warp(image, matrix, shape, **options)
            assert result.shape == shape + image.pixels.shape[2:] and result.dtype == image.pixels.dtype
            assert np.array_equal(result, tp.warp(twin, matrix, shape, **options), equal_nan=True)

    survive("warp", case, 60)


def test_gist():
    def case(rng):
        vector = tp.gist(twins(rng)[1])
        assert vector.shape == (512,) and np.isfinite(vector).all()

    survive("gist", case, 10)


def test_whole_matches():
    def case(rng):
        image, twin = twins(rng)
        other, method = pick(rng, [twin, twins(rng)[0]]), pick(rng, ["dog+tienet", "dog+tienet", "orb"])
        found = tp.match(image, other, method=method, max_features=100)
        assert np.isfinite(found.matrix).all() if found else found.reason

    survive("match", case, 10)
