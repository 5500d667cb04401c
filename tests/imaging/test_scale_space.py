"""The scale space and the sampler against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import texture, turn
from scipy import ndimage

import tiepoint as tp
from tiepoint.imaging.diffusion import NonlinearSpace
from tiepoint.imaging.sampler import Grid, sample
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.imaging.tilts import simulate, tilts

pytestmark = pytest.mark.kernels


def space_of(pixels):
    return PreparedImage(tp.Image(pixels))


@pytest.mark.parametrize("shape", [(230, 601), (33, 47), (1, 90)])
def test_levels_are_gaussian_blurs_across_tiles_and_borders(shape):
    space = space_of(ndimage.gaussian_filter(texture(shape), 1.5))  # sampled Gaussians add up only if smooth

    def error(tile):
        octave, worst = tile.octave, 0
        if octave.step > 2:
            return 0
        for level, plane in enumerate(tile.levels):
            sigma = np.sqrt(octave.sigma(level) ** 2 - 0.25)
            exact = ndimage.gaussian_filter(space.grey, sigma, mode="mirror")[:: octave.step, :: octave.step]
            found = plane[tile.inset :, tile.inset :][: tile.height, : tile.width]
            difference = abs(found - exact[tile.y :, tile.x :][: tile.height, : tile.width])
            # An even side has no last pixel in the next octave, which moves that mirror.
            worst = max(worst, (difference if octave.step == 1 else difference[:-9, :-9]).max(initial=0))
        return worst

    assert max(space.sweep(error)) < 2e-3


def test_an_oversized_image_is_refused_before_any_work():
    with pytest.raises(tp.TiepointError, match="30000 × 30000"):
        space_of(np.broadcast_to(np.uint8(0), (30000, 30000)))


def test_sharp_samples_are_bilinear_and_repeat_the_edge():
    space, rng = space_of(texture((70, 90))), np.random.default_rng(0)
    keypoints = tp.Keypoints.from_points(
        rng.uniform(-5, 95, (37, 2)), scales=1.2, angles=rng.uniform(0, 7, 37)
    )
    grid = Grid.square(9, 4.5)
    x, y = (keypoints.xy[:, :, None] + keypoints.frames @ grid.points.T).transpose(1, 0, 2)
    expected = ndimage.map_coordinates(space.grey, [y, x], order=1, mode="nearest")
    np.testing.assert_allclose(sample(space.pyramid, keypoints, [grid]), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 2, 3.3, 5, 8, 13])
def test_every_level_samples_a_ramp_in_the_right_place(scale):
    space = space_of(np.add.outer(2.0 * np.arange(301), np.arange(400)))
    keypoints, grid = (
        tp.Keypoints.from_points([(200.3, 150.6)], scales=scale, angles=0.4),
        Grid.square(4, 2, 1.0),
    )
    x, y = keypoints.xy.T + keypoints.frames[0] @ grid.points.T
    expected = ndimage.map_coordinates(space.grey, [y, x], order=1)
    np.testing.assert_allclose(sample(space.pyramid, keypoints, [grid])[0], expected, atol=1e-4)


def test_fine_stripes_vanish_along_a_long_axis_and_survive_along_a_short_one():
    space = space_of(np.tile(np.sin(np.arange(300) * 1.4), (300, 1)))
    frames = [np.diag([5, 5]), np.diag([5, 1]), np.diag([1, 5])]
    patches = sample(
        space.pyramid, tp.Keypoints(np.full((3, 2), 150), frames, np.ones(3)), [Grid.square(16, 8)]
    )
    round_, across, along = patches.std(1) / space.grey.std()
    assert round_ < 0.05
    assert across < 0.15
    assert along > 0.7


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=6, max_size=6))
def test_no_frame_reads_outside_the_image(numbers):
    keypoints = tp.Keypoints([numbers[:2]], np.reshape(numbers[2:], (1, 2, 2)), [1])
    patch = sample(space_of(texture((20, 31))).pyramid, keypoints, [Grid.square(5, 9)])
    assert ((patch >= -0.51) & (patch <= 1.51)).all()


@pytest.mark.parametrize("squeeze", [*tilts(3, 4), 0.5 * turn(0)])
def test_a_simulated_view_knows_where_its_pixels_came_from(squeeze):
    space = space_of(ndimage.gaussian_filter(texture((120, 160)), 5))
    view = simulate(space, squeeze)
    rows, columns = np.indices(view.pixels.shape).reshape(2, -1)
    x, y = view.to_image(tp.Keypoints.from_points(np.c_[columns, rows])).xy.T
    inside = (x > 5) & (x < 154) & (y > 5) & (y < 114)
    assert inside.sum() == pytest.approx(149 * 109 * np.linalg.det(squeeze), rel=0.05)
    assert abs(view.pixels.ravel() - ndimage.map_coordinates(space.grey, [y, x]))[inside].max() < 0.02


@pytest.mark.parametrize("kind", [lambda space: space, NonlinearSpace], ids=["gaussian", "nonlinear"])
def test_a_pyramid_is_the_same_without_a_detector_s_levels(kind):
    rng = np.random.default_rng(0)
    image = tp.Image(rng.random((230, 600)))
    swept, alone = kind(PreparedImage(image)), kind(PreparedImage(image))
    swept.sweep(lambda tile: None, 2)
    xy, scales = rng.random((300, 2)) * (600, 230), np.geomspace(0.5, 200, 300)
    keypoints = tp.Keypoints.from_points(xy, scales=scales)
    first, second = (sample(space.pyramid, keypoints, [Grid.square(4, 2)]) for space in (swept, alone))
    assert np.array_equal(first, second)
