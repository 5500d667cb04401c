"""Every method that needs no PyTorch, once. This part runs on each instruction set."""

import numpy as np
import pytest
from catalogue.members import ALL, detected, features_for, method_of, partners, plain, right, view

import tiepoint as tp
from tiepoint.evaluation.metrics.truth import corresponding
from tiepoint.geometry.transfer import transfer_keypoints
from tiepoint.pipeline.extract import describe_keypoints

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("chain", plain(ALL.detectors) + [f"dog+{name}" for name in plain(ALL.refiners)])
def test_frames_are_found_again(chain):
    a, b = detected(chain), detected(chain, "slight")
    assert len(corresponding(b, transfer_keypoints(a, view("slight")[1]))) > 0.25 * len(b) > 0


@pytest.mark.parametrize("name", plain(ALL.descriptors))
def test_descriptors_match(name):
    a, b = (
        describe_keypoints(view(change)[0], detected(partners(name)[0], change), method_of(name).descriptor)
        for change in ("none", "slight")
    )
    assert np.count_nonzero(right(a, b, tp.match_descriptors(a, b, ratio=1))) > 0.2 * len(a) > 0


@pytest.mark.parametrize("name", plain(ALL.matchers))
def test_matchers_match(name):
    a, b = features_for(name)
    assert right(a, b, tp.match_descriptors(a, b, matcher=name)).mean() > 0.7


@pytest.mark.parametrize("name", plain(ALL.filters))
def test_filters_keep_right_matches(name):
    a, b = features_for("nearest")
    matches = tp.match_descriptors(a, b)
    assert ALL.filters[name]().keep(a.keypoints, b.keypoints, matches)[right(a, b, matches)].mean() > 0.6
