"""What every detector owes its caller."""

import pickle

import numpy as np
import pytest
from catalogue.members import ALL, COUNT, IMAGE, ODD_IMAGES, SIZE, claims, detected, same_keypoints, view
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.catalogue.entry import INVARIANCES
from tiepoint.evaluation.metrics.correspondences import corresponding
from tiepoint.evaluation.metrics.overlap import overlap
from tiepoint.evaluation.metrics.truth import Plane
from tiepoint.geometry.transfer import transfer_keypoints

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


@pytest.mark.parametrize(("name", "change"), claims(ALL.detectors))
def test_claimed_invariances(name, change):
    a, b, plane = detected(name), detected(name, change), Plane(view(change)[1], SIZE, SIZE)
    if change == "affine":
        assert overlap(a, b, plane).repeatability > 0.2
        return
    rows_a, rows_b = plane.shared(a.xy, b.xy)
    pairs = corresponding(
        b[rows_b], transfer_keypoints(a[rows_a], plane.b_from_a), oriented=change == "rotation"
    )
    least = 0.2 if change in ("rotation", "scale") else 0.5
    assert len(pairs) / min(len(rows_a), len(rows_b)) > least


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
