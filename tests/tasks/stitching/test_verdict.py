"""Tiles are placed by the scene or not at all, and a layout that does not fit is no success."""

import cv2
import numpy as np
import pytest
from mosaics import placement_errors, rotation, texture, tiles
from specimens import INSTRUMENTS, specimen

import tiepoint as tp
from tiepoint.geometry.algebra import transfer
from tiepoint.tasks.stitching.adjust.motion import solve
from tiepoint.tasks.stitching.register.overlaps import Overlap


@pytest.mark.parametrize("kind", INSTRUMENTS)
def test_tiles_are_placed_by_the_scene_and_a_stranger_is_not(kind):
    corners = np.array([(10, 30), (73, 11), (144, 40)])
    result = tp.stitch([*(specimen(kind, 0, *corner) for corner in corners), specimen(kind, 1, 30, 30)])
    assert list(result.left_out) == [3] and placement_errors(result, corners).max() < 1


def test_areas_place_tiles_that_keypoints_cannot():
    images, corners, _ = tiles(1, 3, 300, 0.4)
    images = list(np.float32(images + np.random.default_rng(0).normal(0, 8000, np.shape(images))))
    assert tp.stitch(images, effort="fast").left_out
    assert placement_errors(tp.stitch(images), corners).max() < 1


def test_overlaps_that_stay_apart_are_refused_unless_a_motion_is_named():
    x, y = np.indices((480, 640))[::-1] - np.reshape([319.5, 239.5], (2, 1, 1))
    angle, views = np.hypot(x, y) / 310, []  # an equidistant fisheye of 118°
    rays = np.dstack([x, y, np.hypot(x, y) / np.tan(angle)])
    world = np.uint8(255 * texture((600, 1200), 2))
    for yaw in range(0, 360, 45):
        u, v, w = (rays @ rotation(yaw).T).transpose(2, 0, 1)
        maps = np.float32([np.arctan2(u, w) + np.pi, np.arctan2(v, np.hypot(u, w)) + np.pi / 2]) * 600 / np.pi
        views.append(cv2.remap(world, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP))
    for projection in "auto", "spherical":
        result = tp.stitch(views, effort="fast", projection=projection)
        assert not result and "px apart" in result.reason and result.image is None
    assert tp.stitch(views, effort="fast", motion="flat").rms > 3


def telephoto(parallax):
    """Exact tie points of a row of views with a focal length of 3,000, and the shift of near things."""
    rng, overlaps = np.random.default_rng(0), []
    camera = np.array([[3000, 0, 499.5], [0, 3000, 374.5], [0, 0, 1]])
    matrix = camera @ rotation(12).T @ np.linalg.inv(camera)
    for k in range(3):
        a = rng.uniform((680, 20), (990, 730), (80, 2))
        b = transfer(matrix, a)
        # Nearer things, which shift more, lie towards the top and the bottom of the picture.
        b[:, 0] += parallax * (((a[:, 1] - 375) / 375) ** 2 + rng.normal(0, 0.5, 80))
        b[:, 1] += parallax * (a[:, 1] - 375) * (a[:, 0] - 820) / 375 / 160
        overlaps.append(Overlap(k, k + 1, a, b + rng.normal(0, 0.1, b.shape), 80, 0.95, matrix))
    return overlaps


@pytest.mark.parametrize(("parallax", "stated"), [(3.0, 3000.0), (0.0, 2000.0)])
def test_a_stated_focal_length_yields_only_to_evidence(parallax, stated):
    def focal(known):
        fit = solve(telephoto(parallax), np.tile((1000, 750), (4, 1)), [known] * 4, "rotation")[0]
        return fit.estimate.focals[0] * fit.ties.unit

    assert focal(stated) == pytest.approx(3000, rel=0.03)
    assert (abs(focal(None) / 3000 - 1) > 0.15) == bool(parallax)
