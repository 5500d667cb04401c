from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tiepoint as tp
from tiepoint.evaluation.metrics.curves import fpr95
from tiepoint.evaluation.metrics.truth import corresponding, relative_angles
from tiepoint.evaluation.protocols.patch_pairs import cut_pairs, false_positive_rate
from tiepoint.geometry.transfer import transfer_keypoints

HOMOGRAPHY = np.array([[0.9, 0.3, 5], [-0.2, 1.1, 9], [1e-3, -4e-4, 1]])


def test_the_rate_is_over_all_non_matches_at_95_percent_recall():
    matching = np.arange(100.0)  # 95 of them reach 5
    assert fpr95(matching, np.array([4.9, 5, 50, -1, -2])) == 0.4
    assert fpr95(np.ones(3), np.ones(7)) == 1


def test_frames_follow_the_points_around_them():
    keypoints = tp.Keypoints.from_points([[10, 20], [200, 90]], scales=0.5, angles=[0.3, 2])
    moved = transfer_keypoints(keypoints, HOMOGRAPHY)
    for axis in range(2):
        tips = transfer_keypoints(
            replace(keypoints, xy=keypoints.xy + keypoints.frames[:, :, axis]), HOMOGRAPHY
        )
        assert np.allclose(tips.xy - moved.xy, moved.frames[:, :, axis], atol=1e-3)


@given(st.floats(-3, 3), st.floats(-3, 3))
def test_turns_sees_through_a_stretch(first, turn):
    a, b = tp.Keypoints.from_points(np.zeros((2, 2)), scales=[2, 5], angles=[first, first + turn]).frames
    assert np.isclose(relative_angles(a, b @ [[1.5, 0.2], [0.2, 0.8]]), turn, atol=1e-4)


def test_keypoints_correspond_only_in_place_scale_and_angle_together():
    a = tp.Keypoints.from_points([[0, 0], [50, 0], [100, 0], [150, 0]])
    b = tp.Keypoints.from_points(
        [[150, 0], [100, 0], [54, 0], [1, 0]], scales=[2, 4, 2, 2.4], angles=[1, 0, 0, 0.3]
    )
    assert corresponding(a, b).tolist() == [[0, 3]]
    assert corresponding(a, b, oriented=False).tolist() == [[0, 3], [3, 0]]
    assert corresponding(a, b[:0]).shape == (0, 2)


def test_pairs_from_a_crop_are_true_and_easy(camera):
    shift = np.array([[1, 0, -32], [0, 1, -16], [0, 0, 1.0]])
    pairs = cut_pairs(camera[64:320, 128:384], camera[80:336, 160:416], shift, count=50)
    assert len(pairs.a) == 50 and np.abs(pairs.a.xy - pairs.b.xy - [32, 16]).mean() < 0.2
    assert (np.linalg.norm(pairs.a.xy - pairs.a.xy[pairs.others], axis=1) > 10).all()
    blank = cut_pairs(0 * camera, camera, shift)
    assert false_positive_rate("sift", [pairs, blank]) < 0.05
