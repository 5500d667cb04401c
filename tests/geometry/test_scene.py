import numpy as np
import pytest
from geometry.scenes import K, corner_error, pose_error, turn_between, views

import tiepoint as tp
from tiepoint.geometry.errors import pixel_errors

CAMERAS = (K, K)
SEEDS = pytest.mark.parametrize("seed", range(5))


@SEEDS
@pytest.mark.parametrize("model", ["auto", "homography", "fundamental", "essential"])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_pure_rotation_claims_no_translation(seed, model, noise):
    truth = views(seed, inliers=300, baseline=0, noise=noise)
    found = tp.estimate(truth.a, truth.b, model=model, cameras=CAMERAS)
    assert (found.scene, found.translation) == ("rotation", None)
    assert found.model == ("homography" if model == "auto" else model)
    assert turn_between(found.rotation, truth.rotation) < 0.1


@SEEDS
def test_a_small_baseline_keeps_its_translation(seed):
    truth = views(seed, inliers=500, baseline=0.05, noise=0.15)
    found = tp.estimate(truth.a, truth.b, model="essential", cameras=CAMERAS)
    assert pose_error(found, truth) < 3


@SEEDS
@pytest.mark.parametrize("model", ["auto", "fundamental", "essential"])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_plane_is_labelled_planar(seed, model, noise):
    truth = views(seed, on_plane=1, noise=noise)
    cameras = CAMERAS if model == "essential" else None
    found = tp.estimate(truth.a, truth.b, model=model, cameras=cameras, uncertainty=False)
    assert (found.model, found.scene) == ("homography" if model == "auto" else model, "planar")
    assert found.inliers[truth.true].mean() > 0.95
    if model == "auto":
        assert corner_error(found.matrix, truth.homography) < 0.6


@pytest.mark.parametrize("model", ["auto", "homography", "essential"])
def test_a_plane_gives_a_pose_with_cameras(model):
    truth = views(on_plane=1)
    assert pose_error(tp.estimate(truth.a, truth.b, model=model, cameras=CAMERAS), truth) < 1


@SEEDS
@pytest.mark.parametrize("model", ["auto", "fundamental", "essential"])
def test_a_dominant_plane_does_not_hide_the_rest(seed, model):
    truth = views(seed, inliers=300, outliers=200, on_plane=0.9, noise=0.5)
    found = tp.estimate(truth.a, truth.b, model=model, cameras=CAMERAS if model == "essential" else None)
    assert found.scene == "general" and found.model != "homography"
    assert np.median(pixel_errors(found, truth.a[270:300], truth.b[270:300], cameras=CAMERAS)) < 0.7


@SEEDS
def test_a_few_points_off_a_plane_still_fix_a_named_fundamental_matrix(seed):
    truth = views(seed, inliers=1000, on_plane=0.98)
    assert tp.estimate(truth.a, truth.b, model="fundamental").inliers[980:1000].sum() >= 18


@SEEDS
def test_outliers_do_not_make_a_small_plane_general(seed):
    truth = views(seed, inliers=25, outliers=150, on_plane=1)
    assert tp.estimate(truth.a, truth.b).model == "homography"


def test_a_wall_through_an_imperfect_lens_is_planar():
    truth, intrinsics = views(inliers=600, on_plane=1, noise=0.1), tp.Camera(K, [-0.02, 0, 0, 0])
    found = tp.estimate(intrinsics.distort(truth.a), intrinsics.distort(truth.b))
    assert found.model == "homography" and found.inliers[truth.true].mean() > 0.95
