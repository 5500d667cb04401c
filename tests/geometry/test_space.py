"""Cameras, triangulation, absolute pose and error bars."""

import pickle

import numpy as np
import pytest
from geometry.scenes import CORNERS, K, scatter, transfer, turn_between, views

import tiepoint as tp

DISTORTION = np.array([-0.28, 0.09, 1e-3, -2e-3, -0.01, 0.02, 0.01, 0.003, 1e-3, -1e-3, 2e-3, 5e-4])


@pytest.mark.parametrize("count", [4, 5, 8, 12])
def test_the_lens_is_opencvs(count):
    cv2 = pytest.importorskip("cv2")
    camera, ideal = tp.Camera(K, DISTORTION[None, :count]), scatter(np.random.default_rng(0), 100)
    rays = np.c_[transfer(np.linalg.inv(K), ideal), np.ones(100)]
    expected = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), K, DISTORTION[:count])[0].reshape(-1, 2)
    assert camera.distort(ideal) == pytest.approx(expected, abs=1e-9)
    assert camera.undistort(expected) == pytest.approx(ideal, abs=1e-6)


def test_pixels_that_no_ray_reaches_are_outliers():
    camera, truth = tp.Camera(K, [-0.3, 0, 0, 0]), views(baseline=0.4, degrees=3)
    assert np.isnan(camera.undistort([[2000.0, 240]])).all()
    a, b = np.r_[camera.distort(truth.a), [[2000, 240]]], np.r_[camera.distort(truth.b), [[2000, 240]]]
    found = tp.estimate(a, b, cameras=(camera, camera))
    assert found.inliers[:200].mean() > 0.95 and not found.inliers[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.diag([600, 0, 1]),), "singular"),
        ((np.ones((3, 3)),), "singular"),
        ((K.T,), "fx, skew, cx"),
        ((K * [[-1], [1], [1]],), "fx and fy above 0"),
        ((np.eye(4),), "must have shape"),
        ((K, [0.1, 0.2]), "4, 5, 8 or 12 coefficients"),
        ((K, [np.nan, 0, 0, 0]), "NaN"),
    ],
)
def test_bad_cameras_are_named(arguments, message):
    with pytest.raises(tp.TiepointError, match=message):
        tp.Camera(*arguments)


def test_triangulation_recovers_the_points():
    truth, camera = views(noise=0, outliers=0, baseline=2), tp.Camera(K, [0.1, 0, 0, 0])
    found = tp.estimate(truth.a, camera.distort(truth.b), cameras=(K, camera))
    assert 2 * tp.triangulate(found, (K, camera)) == pytest.approx(truth.points, abs=1e-5)


def test_triangulation_moves_the_pixels_no_more_than_it_must():
    truth = views(noise=1, outliers=0)
    found = tp.estimate(truth.a, truth.b, cameras=(K, K))
    points = tp.triangulate(found, (K, K))
    seen = (points, found.points_a), (points @ found.rotation.T + found.translation, found.points_b)
    squared = sum(np.square(transfer(K, p[:, :2] / p[:, 2:]) - pixels).sum(1) for p, pixels in seen)
    assert np.sqrt(squared.mean()) == pytest.approx(found.rms, rel=1e-3)


def test_triangulation_needs_a_baseline():
    turned, moved = views(baseline=0), views()
    for found, message in (
        (tp.estimate(turned.a, turned.b, cameras=(K, K)), "only turned"),
        (tp.estimate(moved.a, moved.b), "needs a pose"),
        (tp.estimate([], []), "no geometry"),
    ):
        with pytest.raises(tp.TiepointError, match=message):
            tp.triangulate(found, (K, K))


@pytest.mark.kernels
@pytest.mark.parametrize("on_plane", [0, 1])
@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-3, 0), (10, 5e6)])
def test_a_camera_is_located_in_any_units(on_plane, scale, origin):
    truth, camera = views(inliers=300, outliers=0, on_plane=on_plane), tp.Camera(K, [0.1, 0, 0, 0])
    points = scale * truth.points + origin
    points[100:] = np.roll(points[100:], 1, axis=0)
    pose = pickle.loads(pickle.dumps(tp.locate(camera.distort(truth.b), points, camera)))
    assert turn_between(pose.rotation, truth.rotation) < 0.1
    centre = (-pose.rotation.T @ pose.translation - origin) / scale
    assert centre == pytest.approx(-truth.rotation.T @ truth.translation, abs=0.01)
    assert pose.inliers[:100].sum() >= 98 and pose.inliers[100:].sum() <= 1


def test_a_camera_is_not_located_by_chance_or_by_a_line():
    rng = np.random.default_rng(0)
    for count in (30, 300):
        assert "chance" in tp.locate(scatter(rng, count), rng.normal(size=(count, 3)), K).reason
    line = rng.uniform(-1, 1, (50, 1)) * [1, 0.5, 1] + [0, 0, 5]
    assert "collinear" in tp.locate(transfer(K, line[:, :2] / line[:, 2:]), line, K).reason
    assert "repeated" in tp.locate(np.ones((20, 2)), np.ones((20, 3)), K).reason
    assert "too few" in repr(tp.locate(np.ones((3, 2)), np.ones((3, 3)), K))


@pytest.mark.parametrize("model", ["translation", "similarity", "affine", "homography"])
def test_error_bars_match_the_scatter_of_repeated_trials(model):
    rng = np.random.default_rng(0)
    a = scatter(rng, 60) / 2 + 100
    trials = [tp.estimate(a, a + 30 + rng.normal(0, 0.5, a.shape), model=model) for _ in range(400)]
    spread = np.std([transfer(found.matrix, CORNERS) for found in trials], axis=0)
    assert np.mean([tp.error_bars(found, CORNERS) for found in trials], axis=0) == pytest.approx(
        spread, rel=0.2
    )


def test_error_bars_need_a_planar_transform():
    truth = views()
    with pytest.raises(tp.TiepointError, match="not fundamental"):
        tp.error_bars(tp.estimate(truth.a, truth.b), CORNERS)
