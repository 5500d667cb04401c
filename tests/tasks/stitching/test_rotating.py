"""Cameras that turn in place."""

from dataclasses import replace

import numpy as np
import pytest
from mosaics import rays, rotation, view
from scipy.ndimage import map_coordinates

import tiepoint as tp
from tiepoint.tasks.stitching.adjust.canvas import cropped

SIZE, CENTRE = (320, 240), [(159.5, 119.5)]
PHOTOGRAPHS = {"exposure": True, "blend": True}  # by default, floats keep their values


@pytest.fixture(scope="module")
def circle():
    """Nine tilted views all around, through a lens with barrel distortion and with their own exposures."""
    rng = np.random.default_rng(0)
    turns = [rotation(yaw, rng.uniform(6, 14), rng.uniform(-1, 1)) for yaw in rng.permutation(9) * 40]
    images = [view(turn, k=-0.05) * np.float32(rng.uniform(0.7, 1.3)) for turn in turns]
    return images, turns, tp.stitch(images, **PHOTOGRAPHS)


def test_a_full_circle_closes(circle):
    _, turns, result = circle
    layout = result.layout
    assert layout.model == "rotation" and layout.wraps and len(result.overlaps) == 9
    assert layout.focals[0] == pytest.approx(260, abs=0.3) and layout.distortion == pytest.approx(
        -0.05, abs=0.003
    )
    assert layout.size[0] == pytest.approx(2 * np.pi * 260, abs=3)
    for one in result.overlaps:
        apart = layout.to_canvas(one.a, one.points_a) - layout.to_canvas(one.b, one.points_b)
        assert np.median(np.hypot(*apart.T)) < 0.2
    # The horizon is level, although every camera looked up.
    for index, turn in enumerate(turns):
        direction = result.transforms[index] @ [*CENTRE[0], 1]
        assert direction[1] / np.linalg.norm(direction) == pytest.approx(turn[1, 2], abs=0.01)


def test_the_two_ends_of_a_circle_meet(circle):
    image, mask = circle[2].image, circle[2].mask
    rows = image[mask.all(1)]
    assert len(rows) > 150
    assert np.abs(rows[:, 0] - rows[:, -1]).mean() < 1.5 * np.abs(np.diff(rows, axis=1)).mean()
    assert np.ptp(rows[:, :1600].reshape(len(rows), 8, -1).mean((0, 2))) < 0.08 * rows.mean()


@pytest.mark.parametrize("projection", ["planar", "cylindrical", "spherical"])
def test_each_projection_shows_the_scene(projection):
    images = [view(rotation(yaw), k=0.03) for yaw in (-25, 0, 25)]
    result = tp.stitch(images, projection=projection)
    layout = result.layout
    points = np.indices(SIZE).reshape(2, -1).T
    x, y, z = rays(points, SIZE, 260, np.eye(3)).T
    wanted = {
        "planar": (x / z, y / z),
        "cylindrical": (np.arctan2(x, z), y / np.hypot(x, z)),
        "spherical": (np.arctan2(x, z), np.arcsin(y)),
    }[projection]
    at = np.array(wanted) * layout.scale + np.array(layout.origin)[:, None]
    shown = map_coordinates(result.image / 1, at[::-1]).reshape(SIZE).T
    assert np.abs(shown - view(np.eye(3)))[15:-15, 15:-15].mean() < 1.5


def test_a_horizon_in_the_image_is_refused_with_advice(circle):
    with pytest.raises(
        tp.TiepointError, match=r"infinite size.*limit of [\d,]+ pixels.*spherical .* 1,6\d\d ×"
    ):
        tp.stitch(circle[0], projection="planar")


def test_an_absurd_canvas_is_refused_with_its_size():
    images = [view(rotation(yaw)) for yaw in (-56, -19, 19, 56)]
    with pytest.raises(
        tp.TiepointError, match=r"would be [\d,]+ × [\d,]+ pixels, over the limit of 7,680,000"
    ):
        tp.stitch(images, projection="planar")
    assert tp.stitch(images).layout.projection == "cylindrical"


def test_a_view_of_the_pole_fills_the_top_of_a_sphere():
    turns = [rotation(yaw, 45) for yaw in range(0, 360, 60)] + [rotation(0, 90)]
    images = [view(turn, 200.0) for turn in turns]
    result = tp.stitch(images)
    assert result.layout.projection == "spherical" and result.layout.wraps and result.mask[:200].all()
    with pytest.raises(tp.TiepointError, match="pole"):
        tp.stitch(images, projection="cylindrical")


def test_a_zoom_between_views_is_found():
    focals = [260.0, 340.0, 260.0, 220.0]
    result = tp.stitch([view(rotation(28 * i, 3 * i), focal) for i, focal in enumerate(focals)])
    assert result.layout.model == "rotation and zoom"
    np.testing.assert_allclose(result.layout.focals, focals, rtol=0.01)


@pytest.mark.parametrize("stated", [260, 900])
def test_a_stated_focal_length_helps_but_does_not_bind(stated):
    result = tp.stitch([tp.Image(view(rotation(yaw)), focal=stated) for yaw in (0, 30)])
    assert result.layout.focals[0] == pytest.approx(260, rel=0.01)


def test_an_image_on_its_side_and_a_vertical_sweep_stay_upright():
    row = [view(rotation(yaw)) for yaw in (0, 30, 60, 90)]
    for images in ([np.rot90(row[0]), *row[1:]], [view(rotation(0, pitch)) for pitch in (-25, 0, 25)]):
        left, right = tp.stitch(images).layout.to_canvas(1, [(100, 119.5), (220, 119.5)])
        assert right[0] - left[0] > 100 and abs(right[1] - left[1]) < 1


@pytest.mark.parametrize(
    ("name", "rotating"), [("weir", True), ("mountain", True), ("intersection", True), ("budapest", False)]
)
def test_real_sets_use_every_image(shared, name, rotating):
    files = sorted((shared / "eval" / "panoramas" / name).iterdir())
    result = tp.stitch(files)
    assert not result.left_out and result.layout.rotating == rotating and result.rms < 4
    assert result.groups == (tuple(map(str, files)),)


def test_a_circle_closes_even_when_pairs_misjudge_a_long_lens():
    rng = np.random.default_rng(0)
    turns = [rotation(15 * i, *rng.normal(0, 1.5, 2)) for i in range(24)]
    layout = tp.stitch([view(turn, 800.0, k=-0.02) + rng.normal(0, 3, (240, 320)) for turn in turns]).layout
    assert layout.wraps and layout.focals[0] == pytest.approx(800, abs=1)


def test_a_cropped_circle_can_be_reused_with_an_image_at_both_ends(circle):
    images, _, solved = circle
    turned = tuple(rotation(20) @ matrix for matrix in solved.transforms)  # the cut now halves an image
    whole = tp.stitch(images, layout=replace(solved.layout, transforms=turned), **PHOTOGRAPHS)
    for left, width in (5, whole.layout.size[0] - 10), (400, 300):
        part = tp.stitch(images, layout=cropped(whole.layout, left, 60, (width, 100)), **PHOTOGRAPHS)
        window = np.s_[60:160, left : left + width]
        np.testing.assert_array_equal(part.mask, whole.mask[window])
        assert np.abs(part.image - whole.image[window]).mean() < 0.02 * whole.image[window].mean()
