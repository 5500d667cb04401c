from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import tiepoint as tp
from tiepoint.core.image import Image
from tiepoint.imaging.binary.byte_pyramid import STEP, byte_image, byte_pyramid
from tiepoint.imaging.binary.receptive_fields import LEVEL_BLUR, WHITE, ReceptiveFields, read_fields
from tiepoint.imaging.intensity import intensity
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels


def levels(pixels):
    pyramid = byte_pyramid(PreparedImage(Image(pixels)))
    return [pyramid.level(k) for k in range(len(pyramid.table))]


def first(pixels, **options):
    return byte_image(PreparedImage(Image(pixels, **options))).level(0)


@given(height=st.integers(1, 70), width=st.integers(1, 200))
def test_levels_are_bilinear_and_turn_with_the_image(height, width):
    pixels = np.random.default_rng([height, width]).integers(0, 256, (height, width), np.uint8)
    found = levels(pixels)
    for finer, level in pairwise(found):
        axes = [
            np.round(16 * ((np.arange(n) - (n - 1) / 2) * STEP + (m - 1) / 2)) / 16
            for n, m in zip(level.shape, finer.shape, strict=True)
        ]
        expected = ndimage.map_coordinates(finer, np.meshgrid(*axes, indexing="ij"), float, order=1)
        np.testing.assert_array_equal(level, np.floor(expected + 0.5))
    for level, turned in zip(found, levels(np.rot90(pixels)), strict=True):
        np.testing.assert_array_equal(np.rot90(level), turned)


def test_well_exposed_bytes_keep_their_grey_levels(camera):
    dull = camera // 3 * 2 + 20
    np.testing.assert_array_equal(first(dull), dull)
    colour = np.dstack([dull, dull[::-1], dull.T])
    np.testing.assert_array_equal(first(colour), cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY))
    np.testing.assert_array_equal(first(colour[:, ::-1]), first(colour)[:, ::-1])
    np.testing.assert_array_equal(first(colour, band=2), dull.T)


def test_other_images_are_stretched(camera):
    dark = camera // 8
    dark[10, 10] = 255  # a hot pixel is no exposure
    for pixels in (dark, camera.astype(np.uint16) * 9 + 3000, -camera.astype(np.float32)):
        expected = 255 * intensity(Image(pixels))[0].clip(0, 1)
        np.testing.assert_allclose(first(pixels), expected, atol=0.501)
        assert np.ptp(first(pixels)) == 255


def test_fields_are_bilinear_samples_of_the_level_that_suits_them(camera):
    rng, pyramid = np.random.default_rng(0), levels(camera)
    depths, own = rng.integers(0, 6, 37), np.repeat([0, 3, 1], [20, 16, 1])
    shapes = tp.Keypoints.from_points(depths[:, None] * [0, 0], angles=rng.uniform(0, 7, 37)).frames / 2
    frames = STEP ** depths[:, None, None] * shapes @ [[2, 0.3], [0, -0.5]]
    keypoints = tp.Keypoints(rng.uniform(-20, 530, (37, 2)), frames, np.ones(37))
    fields = ReceptiveFields(rng.normal(0, 5, (37, 2)), LEVEL_BLUR * STEP**own)
    found = read_fields(PreparedImage(Image(camera)), keypoints, fields) * (255 / WHITE)
    for (i, j), value in np.ndenumerate(found):
        level = pyramid[depths[i] + own[j]]
        at = (keypoints.xy[i] + frames[i] @ fields.points[j] - 255.5) / STEP ** (depths[i] + own[j])
        at = at[::-1, None] + (len(level) - 1) / 2
        assert abs(value - ndimage.map_coordinates(level, at, float, order=1, mode="nearest")[0]) < 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (5, 64), (40, 40)])
def test_fields_of_any_frame_stay_within_the_image(shape):
    frames = [np.zeros((2, 2)), np.ones((2, 2)), 1e30 * np.eye(2), 1e-30 * np.eye(2), [[3e38, -3e38], [0, 1]]]
    keypoints = tp.Keypoints([[0, 0], [1e30, -1e30], [3, 3], [-5, 400], [3e38, 0]], frames, np.ones(5))
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    space = PreparedImage(Image(pixels))
    found = read_fields(space, keypoints, ReceptiveFields(np.array([[0, 0], [-9, 9], [9, 9]]), 1.0)) * (
        255 / WHITE
    )
    level = byte_image(space).level(0)
    assert level.min() - 1e-6 <= found.min() <= found.max() <= level.max() + 1e-6
