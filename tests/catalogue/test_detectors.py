"""What every detector owes its caller."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from catalogue.members import ALL, COUNT, IMAGE, ODD_IMAGES, SIZE, claims, detected, same_keypoints, view
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.catalogue.entry import INVARIANCES
from tiepoint.evaluation.metrics.overlap import overlap
from tiepoint.evaluation.metrics.truth import Plane, corresponding
from tiepoint.geometry.transfer import transfer_keypoints

LEAST_LEAD = {"rotation": 0.35, "scale": 0.2, "affine": 0.2, "light": 0.75}
every_detector = pytest.mark.parametrize("name", ALL.detectors)


def test_detectors_and_descriptors_state_their_invariances():
    for name, entry in [*ALL.detectors.items(), *ALL.descriptors.items()]:
        assert entry.invariant and set(entry.invariant) <= set(INVARIANCES), name


@every_detector
@pytest.mark.parametrize("change", ["quarter", "half"])
def test_positions_have_no_bias(name, change):
    """A detector that is off by d finds the turned image's points 2d (half) or √2 d (quarter) away."""
    a, b = detected(name), transfer_keypoints(detected(name, change), np.linalg.inv(view(change)[1]))
    a, b = (np.unique(side.xy, axis=0) for side in (a, b))
    distances, nearest = KDTree(b).query(a)
    offsets = (b[nearest] - a)[distances < 2.5]
    assert len(offsets) >= 15
    doubt = 3 * offsets.std(0) / np.sqrt(len(offsets))
    assert (np.abs(offsets.mean(0)) < 0.1 + doubt).all(), offsets.mean(0)


def repeatability(a, b, change):
    """The share of keypoints that come back after a change, with the frames that it should give them."""
    plane = Plane(view(change)[1], SIZE, SIZE)
    if change == "affine":
        return overlap(a, b, plane).repeatability
    rows_a, rows_b = plane.shared(a.xy, b.xy)
    pairs = corresponding(
        b[rows_b], transfer_keypoints(a[rows_a], plane.b_from_a), oriented=change == "rotation"
    )
    return len(pairs) / min(len(rows_a), len(rows_b))


def lead_over_chance(name, change):
    """By how much a detector's repeatability exceeds that of its own frames at random places."""
    a, b = detected(name), detected(name, change)
    places = np.random.default_rng(0).uniform(0, np.subtract(SIZE, 1), (5, *a.xy.shape))
    chance = np.mean([repeatability(replace(a, xy=xy), b, change) for xy in places])
    return repeatability(a, b, change) - chance


@pytest.mark.parametrize(("name", "change"), claims(ALL.detectors))
def test_claimed_invariances(name, change):
    assert lead_over_chance(name, change) > LEAST_LEAD[change]


@pytest.mark.parametrize(
    ("name", "change"), [("dog(upright)", "rotation"), ("harris", "scale"), ("hessian-laplace", "affine")]
)
def test_a_detector_without_an_invariance_has_no_lead(name, change):
    assert lead_over_chance(name, change) < LEAST_LEAD[change] / 4


@every_detector
def test_odd_images(name):
    for kind, pixels in ODD_IMAGES.items():
        found = tp.detect(pixels, name)
        assert ((found.xy >= -0.5) & (found.xy <= np.subtract(pixels.shape[1::-1], 0.5))).all(), kind
        assert (found.scales > 0).all() and not (kind in ("flat", "one pixel") and len(found)), kind


@every_detector
def test_masks_and_exact_counts(name):
    mask = np.zeros(IMAGE.shape[:2], bool)
    mask[40:, :170] = True
    for count in (1, 17):
        found = tp.detect(IMAGE, name, mask=mask, max_features=count)
        x, y = np.rint(found.xy).astype(int).T
        assert len(found) == count and mask[y, x].all()
    assert not len(tp.detect(IMAGE, name, mask=0 * mask))


@every_detector
def test_threads_and_pickling_change_nothing(name, set_threads):
    known, copy = detected(name), pickle.loads(pickle.dumps(ALL.detectors[name]()))
    assert copy == ALL.detectors[name]()
    for threads in (1, 3):
        set_threads(threads)
        assert same_keypoints(tp.detect(IMAGE, copy, max_features=COUNT), known)


@every_detector
def test_upright_frames_keep_the_vertical(name):
    frames = tp.detect(IMAGE, ALL.detectors[name](upright=True), max_features=20).frames
    assert len(frames) == 20 and (frames[:, 1, 1] > 0).all()
    np.testing.assert_allclose(frames[:, 0, 1], 0, atol=1e-4)
