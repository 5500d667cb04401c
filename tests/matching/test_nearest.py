import itertools
import pickle
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import tiepoint as tp
from tiepoint.matching.nearest import Nearest
from tiepoint.matching.search.neighbours import Search

pytestmark = pytest.mark.kernels

KINDS = {"seven bits": (128, np.uint8), "eight bits": (256, np.uint8), "floats": (50, np.float32)}
KINDS["hamming"] = KINDS["eight bits"]


def metric_of(kind):
    return "hamming" if kind == "hamming" else "l2"


def descriptors(rng, kind, count, width):
    """Whole numbers, so that float distances are exact too, with repeated rows for ties."""
    top, dtype = KINDS[kind]
    values = rng.integers(0, top, (count, width)).astype(dtype)
    values[rng.integers(count or 1, size=count // 8)] = values[: count // 8]
    return values


def all_distances(a, b, metric):
    if metric == "hamming":
        return np.bitwise_count(a[:, None] ^ b).sum(axis=2).astype(float)
    return cdist(a.astype(float), b.astype(float))


def features(values, metric="l2", xy=None):
    return tp.Features(
        tp.Keypoints.from_points(np.zeros((len(values), 2)) if xy is None else xy), values, metric
    )


def plain_match(a, b, ratio, mutual, separation=0):
    table = all_distances(a.descriptors, b.descriptors, a.metric)

    def ratio_of(distances, best, xy):
        apart = (np.linalg.norm(xy - xy[best], axis=1) >= separation) & (np.arange(len(xy)) != best)
        rival = distances[apart].min(initial=np.inf)
        return distances[best] / rival if rival else 1

    found = {}
    for i in range(len(a) if len(b) else 0):
        j = table[i].argmin()
        worst = ratio_of(table[i], j, b.keypoints.xy)
        if mutual:
            worst = max(worst, ratio_of(table[:, j], i, a.keypoints.xy))
        if (not mutual or table[:, j].argmin() == i) and (worst < ratio or ratio == 1):
            found[i, j] = 1 - worst
    return np.array(list(found), np.int64).reshape(-1, 2), list(found.values())


def assert_two_nearest(a, b, metric="l2", rtol=1e-12):
    table = all_distances(a, b, metric)
    for found, distances in zip(Search(a, b, metric).two_nearest(), (table, table.T), strict=True):
        distances = np.pad(distances, [(0, 0), (0, 2)], constant_values=np.inf)
        order = distances.argsort(axis=1, kind="stable")[:, :2]
        expected = np.take_along_axis(distances, order, axis=1)
        np.testing.assert_array_equal(found.indices, np.where(np.isinf(expected), -1, order))
        np.testing.assert_allclose(found.distances, expected, rtol=rtol)


@pytest.mark.parametrize("kind", KINDS)
@given(rows=st.integers(0, 600), columns=st.integers(0, 600), width=st.integers(1, 140))
def test_two_nearest_are_exact(kind, rows, columns, width):
    rng = np.random.default_rng([rows, columns, width])
    assert_two_nearest(*(descriptors(rng, kind, n, width) for n in (rows, columns)), metric_of(kind))


@pytest.mark.parametrize(("top", "metric"), [(127, "l2"), (255, "l2"), (255, "hamming")])
@pytest.mark.parametrize("width", [32, 128, 16_500])
def test_extreme_bytes_do_not_saturate(top, metric, width):
    shares = np.linspace(0, 1, 9)[:, None]
    a, b = ((np.random.default_rng(seed).random((9, width)) < shares) * np.uint8(top) for seed in (0, 1))
    assert_two_nearest(a, b, metric)
    assert_two_nearest(a[:1], b[-2:], metric)


def test_bytes_too_wide_for_integers():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 5, 70_000), np.uint8) * np.uint8(255)
    assert_two_nearest(a, b, rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        (np.float32, 1, 1e4),
        (np.float32, 1e30, 0),
        (np.float32, 1e-30, 0),
        (np.float64, 1, 1e11),
        (np.float64, 1e100, 0),
        (np.float16, 1, 0),
        (">f4", 1, 0),
        (np.int8, 20, 0),
        (np.uint16, 1000, 30_000),
        (np.int64, 1000, 1e12),
    ],
)
def test_any_real_type_scale_and_offset(dtype, scale, offset):
    a, b = (np.random.default_rng(0).normal(size=(2, 70, 33)) * scale + offset).astype(dtype)
    assert_two_nearest(np.asfortranarray(a), b[::-1], rtol=1e-5)


def test_boolean_bit_strings():
    a, b = np.random.default_rng(0).random((2, 40, 61)) < 0.5
    assert_two_nearest(a, b, "hamming")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("ratio", "mutual"), [(0.9, True), (0.8, False), (1, True), (1, False)])
@pytest.mark.parametrize("separation", [0, 10.5])
def test_matches_equal_a_plain_reference(kind, ratio, mutual, separation):
    rng = np.random.default_rng(0)
    scene, places = descriptors(rng, kind, 200, 16), rng.integers(0, 200, (200, 2))

    def view(count):  # sees most places several times
        rows = rng.integers(200, size=count)
        values = np.where(rng.random((count, 16)) < 0.15, descriptors(rng, kind, count, 16), scene[rows])
        return features(values, metric_of(kind), places[rows] + rng.integers(-5, 6, (count, 2)))

    a, b = view(700), view(530)
    found = Nearest(separation=separation).match(a, b, ratio=ratio, mutual=mutual)
    indices, scores = plain_match(a, b, ratio, mutual, separation)
    assert len(indices) > 30
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_allclose(found.scores, scores, atol=1e-6)


@pytest.mark.parametrize("separation", [0, 5])
def test_fewer_than_two_neighbours(separation):
    rng = np.random.default_rng(0)
    for counts, mutual in itertools.product(itertools.product([0, 1, 2, 5], repeat=2), [True, False]):
        a, b = (features(descriptors(rng, "seven bits", count, 8)) for count in counts)
        found = Nearest(separation=separation).match(a, b, ratio=0.8, mutual=mutual)
        np.testing.assert_array_equal(
            found.indices, plain_match(a, b, 0.8, mutual, separation)[0], strict=True
        )


def test_a_lone_candidate_passes():
    a, b = features(np.uint8([[1, 2]])), features(np.uint8([[90, 7]]))
    assert Nearest().match(a, b, ratio=0.5, mutual=True).indices.tolist() == [[0, 0]]


def test_agrees_with_opencv_on_its_descriptors(camera):
    a, b = (
        cv2.SIFT_create().detectAndCompute(image, None)[1] for image in (camera, camera[20:, 30:].T[::-1])
    )
    theirs = [m for m, n in cv2.BFMatcher().knnMatch(a, b, k=2) if m.distance < 0.8 * n.distance]
    for dtype in (np.uint8, np.float32):
        found = Nearest().match(features(a.astype(dtype)), features(b.astype(dtype)), ratio=0.8, mutual=False)
        assert found.indices.tolist() == [[m.queryIdx, m.trainIdx] for m in theirs]


@pytest.mark.parametrize("count", [1, 2, 8])
def test_ties_do_not_depend_on_threads(set_threads, count):
    set_threads(count)
    assert_two_nearest(*np.random.default_rng(0).integers(0, 6, (2, 1500, 4), np.uint8))


def test_never_holds_the_distance_matrix(set_threads):
    set_threads(2)
    a, b = np.random.default_rng(0).integers(0, 128, (2, 10_000, 4), np.uint8)
    Search(a[:9], b[:9]).two_nearest()
    tracemalloc.start()
    Search(a, b).two_nearest()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * len(a) * len(b)


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (features(np.ones((3, 8))), features(np.ones((3, 9))), "widths: 8 and 9"),
        (features(np.ones((3, 8))), features(np.ones((3, 8), np.uint8)), "types: float64 and uint8"),
        (features(np.ones((2, 1))), features(np.array([[0], [np.nan]])), "descriptor 1 has a NaN"),
        (features(np.ones((3, 8))), features(np.ones((3, 8)), "hamming"), "metrics: l2 and hamming"),
        (*[features(np.ones((3, 8)), "hamming")] * 2, "packed in uint8"),
        (*[features(np.ones((3, 8), complex))] * 2, "real numbers"),
        (*[features(np.ones((3, 0)))] * 2, "D above 0"),
    ],
)
def test_refuses_descriptors_that_cannot_be_compared(a, b, cause):
    with pytest.raises(tp.TiepointError, match=cause):
        Nearest().match(a, b, ratio=0.8, mutual=True)


def test_options():
    assert pickle.loads(pickle.dumps(Nearest(separation=3))) == Nearest(separation=3)
    with pytest.raises(tp.TiepointError, match="separation"):
        Nearest(separation=-1)
    with pytest.raises(tp.TiepointError, match="ratio"):
        Nearest().match(*[features(np.ones((3, 8)))] * 2, ratio=1.2, mutual=True)
