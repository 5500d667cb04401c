import numpy as np
import pytest

import tiepoint as tp
from tiepoint.matching.motions import local_motions

MAPS = np.array([[[-0.6, 0.9], [-0.7, -0.8]], [[-0.5, 0.8], [-0.8, -0.6]]])


@pytest.mark.parametrize("framed", [False, True])
def test_two_planes_are_found_among_outliers(framed):
    random = np.random.default_rng(0)
    a = tp.Keypoints.from_points(random.random((500, 2)) * 600)
    plane = (a.xy[:, 0] > 400).astype(int)
    true = np.einsum("nij,nj->ni", MAPS[plane], a.xy) + 60 * plane[:, None]
    xy = true + random.normal(0, 0.5, true.shape)
    xy[250:] = random.permutation(xy[250:])
    motions = local_motions(a, tp.Keypoints(xy, MAPS[plane] @ a.frames if framed else a.frames, a.scores))
    right = motions.rows < 250
    assert right.sum() > 230 and right.mean() > 0.97
    assert np.median(np.abs(motions.target - true[motions.rows] @ [1, 1j])) < 0.5
    first_axes = MAPS[plane[motions.rows], :, 0] @ [1, 1j]
    assert np.median(np.abs(motions.p + motions.q - first_axes)) < 0.02
    assert np.median(motions.component[plane[motions.rows] == 0]) > np.median(
        motions.component[plane[motions.rows] == 1]
    )
    back = motions.inverse()
    np.testing.assert_allclose(back.p * first_axes + back.q * first_axes.conj(), 1, atol=0.5)


def test_random_matches_have_no_motion():
    a, b = map(tp.Keypoints.from_points, np.random.default_rng(0).random((2, 1000, 2)) * 800)
    assert not len(local_motions(a, b).rows)
