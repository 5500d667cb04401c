"""What every refiner, matcher and filter owes its caller."""

import pickle

import numpy as np
import pytest
from catalogue.members import (
    ALL,
    ODD_IMAGES,
    detected,
    features_for,
    hostile_keypoints,
    right,
    same_keypoints,
    view,
)

import tiepoint as tp
from tiepoint.evaluation.metrics.truth import corresponding
from tiepoint.geometry.transfer import transfer_keypoints
from tiepoint.imaging.scale_space import PreparedImage


def copied(entry):
    copy = pickle.loads(pickle.dumps(entry()))
    assert copy == entry()
    return copy


@pytest.mark.parametrize("name", ALL.refiners)
def test_refined_frames_turn_with_the_image(name, set_threads):
    a, b = (detected(f"dog+{name}+sift", change) for change in ("none", "quarter"))
    assert len(corresponding(b, transfer_keypoints(a, view("quarter")[1]))) > 0.3 * len(b) > 0
    results = []
    for threads, refiner in ((1, ALL.refiners[name]()), (3, copied(ALL.refiners[name]))):
        set_threads(threads)
        results.append(refiner.refine(view()[0], detected("dog")))
    assert same_keypoints(*results)


@pytest.mark.parametrize("name", ALL.refiners)
def test_refiners_on_odd_input(name):
    refiner, hostile = ALL.refiners[name](), hostile_keypoints()
    assert not len(refiner.refine(view()[0], hostile[:0]))
    for space in [view()[0], *(PreparedImage(tp.Image(pixels)) for pixels in ODD_IMAGES.values())]:
        keypoints = hostile if space is view()[0] else hostile[:1]
        assert np.isfinite(refiner.refine(space, keypoints).frames).all()


@pytest.mark.parametrize("name", ALL.matchers)
def test_matchers(name, set_threads):
    (a, b), images = features_for(name), (view()[0], view("slight")[0])

    def match(matcher, a, b):
        return matcher.match(a, b, ratio=a.ratio, mutual=True, images=images)

    set_threads(1)
    found = match(matcher := ALL.matchers[name](), a, b)
    assert len(found) > 15 and right(a, b, found).mean() > 0.7
    assert all(len(set(side)) == len(found) for side in found.indices.T)
    assert ((found.scores >= 0) & (found.scores <= 1)).all()
    set_threads(3)
    np.testing.assert_array_equal(match(copied(ALL.matchers[name]), a, b).indices, found.indices)
    for count_a, count_b in ((0, 0), (0, 5), (5, 0), (1, 1), (1, 5)):
        assert len(match(matcher, a[:count_a], b[:count_b])) <= min(count_a, count_b)


@pytest.mark.parametrize("name", ALL.filters)
def test_filters(name, set_threads):
    a, b = features_for("nearest")
    matches = tp.match_descriptors(a, b, ratio=1, mutual=False)
    good = right(a, b, matches)
    set_threads(1)
    kept = (chosen := ALL.filters[name]()).keep(a.keypoints, b.keypoints, matches)
    assert kept.dtype == bool and kept[good].mean() > 0.6 and good[kept].mean() >= good.mean()
    set_threads(3)
    np.testing.assert_array_equal(copied(ALL.filters[name]).keep(a.keypoints, b.keypoints, matches), kept)
    hostile = hostile_keypoints()
    pairs = np.c_[: len(hostile), : len(hostile)]
    for rows in (pairs[:0], pairs[:1], pairs[:3], 0 * pairs, pairs):
        assert chosen.keep(hostile, hostile, tp.Matches(rows, np.ones(len(rows)))).shape == (len(rows),)
