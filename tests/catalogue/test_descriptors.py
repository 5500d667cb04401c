"""What every descriptor owes its caller."""

import contextlib
import functools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from catalogue.members import (
    ALL,
    BOUND,
    IMAGE,
    ODD_IMAGES,
    SIZE,
    claims,
    detected,
    hostile_keypoints,
    method_of,
    partners,
    view,
)

import tiepoint as tp
from tiepoint.evaluation.metrics.truth import corresponding
from tiepoint.geometry.transfer import transfer_keypoints
from tiepoint.pipeline.extract import describe_keypoints, select_keypoints
from tiepoint.pipeline.method import resolve_method

every_descriptor = pytest.mark.parametrize("name", ALL.descriptors)


@functools.cache
def described(name):
    """Up to 36 features that lie apart, and far enough inside for every view to show them."""
    found = detected(partners(name)[0])
    found = found[(np.abs(found.xy - np.divide(SIZE, 2)) < 70).all(1)]
    crowded = np.tril(np.linalg.norm(found.xy[:, None] - found.xy, axis=2) < 6, -1).any(1)
    return describe_keypoints(view()[0], found[~crowded][:36], method_of(name).descriptor)


def refusals(name):
    """Keypoints that no detector found must be refused by a bound descriptor, and by no other."""
    return pytest.raises(tp.TiepointError, match=name) if name in BOUND else contextlib.nullcontext()


def assert_sound(features, count, like):
    rows = features.descriptors
    assert (rows.shape, rows.dtype) == ((count, like.descriptors.shape[1]), like.descriptors.dtype)
    assert np.isfinite(rows).all()


@pytest.mark.parametrize(("name", "change"), claims(ALL.descriptors))
def test_claimed_invariances(name, change):
    """With the true frames, most descriptors are nearest to their partners."""
    a, (space, matrix) = described(name), view(change)
    moved = transfer_keypoints(a.keypoints, matrix)
    if name in BOUND:
        found = select_keypoints(space, method_of(name), 1000, None)
        i, j = corresponding(moved, found, oriented=False).T
        frames = moved.frames[i] * (found.scales[j] / moved.scales[i])[:, None, None]
        a, moved = a[i], replace(found[j], frames=frames)
    b = describe_keypoints(space, moved, method_of(name).descriptor)
    i, j = tp.match_descriptors(a, b, ratio=1, mutual=False).indices.T
    assert len(a) >= 10 and np.mean(i == j) > 0.7


@every_descriptor
def test_every_detector_pairs_with_it(name):
    for detector in partners(name):
        descriptor = resolve_method(f"{detector}+{name}").descriptor
        features = describe_keypoints(view()[0], detected(detector)[::20][:4], descriptor)
        assert_sound(features, len(features.keypoints), described(name))
        assert len(np.unique(features.descriptors, axis=0)) > 1, detector


@pytest.mark.parametrize("name", BOUND)
def test_a_bound_descriptor_refuses_every_other_detector_by_name(name):
    for detector in ALL.detectors.keys() - BOUND[name]:
        with pytest.raises(tp.TiepointError, match=f"{name} .*'{detector}'"):
            resolve_method(f"{detector}+{name}")


@every_descriptor
def test_no_keypoints_and_hostile_frames(name):
    hostile = hostile_keypoints()
    assert_sound(describe_keypoints(view()[0], hostile[:0], method_of(name).descriptor), 0, described(name))
    with refusals(name):
        features = describe_keypoints(view()[0], hostile, method_of(name).descriptor)
        assert_sound(features, len(hostile), described(name))


@every_descriptor
def test_odd_images(name):
    keypoints = tp.Keypoints.from_points([(0, 0), (5, 4), (30, 30)], angles=0.5)
    for pixels in ODD_IMAGES.values():
        with refusals(name):
            assert_sound(tp.describe(pixels, keypoints, [method_of(name).detector, name]), 3, described(name))


@every_descriptor
def test_threads_and_pickling_change_nothing(name, set_threads):
    known, method = described(name), pickle.loads(pickle.dumps(method_of(name)))
    assert method.descriptor == method_of(name).descriptor and 0 < known.ratio <= 1
    for threads in (1, 3):
        set_threads(threads)
        again = tp.describe(IMAGE, known.keypoints, [method.detector, method.descriptor])
        assert again.descriptor == known.descriptor
        np.testing.assert_array_equal(again.descriptors, known.descriptors)


def test_no_two_descriptors_share_a_name():
    assert len({entry().name for entry in ALL.descriptors.values()}) == len(ALL.descriptors)
