"""Frames and descriptors against kornia itself."""

import numpy as np
import pytest
import torch
from kornia import feature
from scipy.spatial import KDTree

import tiepoint as tp


def test_a_clockwise_quarter_turn_subtracts_ninety_degrees(camera):
    before, after = (tp.to_kornia(tp.detect(x, max_features=300))[0] for x in (camera, np.rot90(camera, -1)))
    x, y = feature.get_laf_center(before)[0].numpy().T
    gaps, nearest = KDTree(feature.get_laf_center(after)[0]).query(np.c_[len(camera) - 1 - y, x])
    turns = (feature.get_laf_orientation(after)[0, nearest] - feature.get_laf_orientation(before)[0]) % 360
    assert np.median(turns[gaps < 0.5]) == pytest.approx(270, abs=1)


@pytest.mark.parametrize("name", ["sift", "rootsift"])
def test_kornia_describes_our_frames_as_we_do(camera, name):
    ours = tp.extract(camera, name, max_features=100)
    frames, responses, rows = tp.to_kornia(ours)
    image = torch.tensor(camera / 255, dtype=torch.float32)[None, None]
    theirs = feature.get_laf_descriptors(
        image, frames, feature.SIFTDescriptor(32, rootsift=name != "sift"), 32
    )
    assert (theirs * rows).sum(2).median() > 0.85
    back = tp.from_kornia(frames, responses, theirs, descriptor=name)
    matches = tp.match_descriptors(ours, back, ratio=1).indices
    assert (matches[:, 0] == matches[:, 1]).sum() > 90


def test_kornia_matches_our_default_descriptor_as_we_do(camera):
    a, b = (tp.extract(x, max_features=300) for x in (camera, camera[20:, 33:] // 2))
    theirs = feature.match_smnn(tp.to_kornia(a)[2][0], tp.to_kornia(b)[2][0], 0.8)[1].tolist()
    ours = tp.match_descriptors(a, b, ratio=0.8).indices.tolist()
    assert len(set(map(tuple, ours)) ^ set(map(tuple, theirs))) < 0.03 * len(ours)


def test_padding_is_dropped_and_batches_are_refused():
    frames = feature.laf_from_center_scale_ori(
        torch.tensor([[[10.0, 20]]]), torch.full((1, 1, 1, 1), 12.0), torch.full((1, 1, 1), 30.0)
    )
    found = tp.from_kornia(torch.cat([frames, torch.zeros(1, 3, 2, 3)], 1).requires_grad_())
    assert np.allclose([*found.xy[0], *found.scales, *np.degrees(found.angles)], [10, 20, 2, -30])
    assert tp.to_kornia(found[:0])[0].shape == (1, 0, 2, 3)
    with pytest.raises(tp.TiepointError, match=r"shape \(1, N, 2, 3\)"):
        tp.from_kornia(torch.ones(2, 5, 2, 3))
