"""The same scene gives the same features, whatever its type, range and stray values."""

import numpy as np
import pytest
import skimage.data
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.imaging.intensity import intensity


def recovered(plain, other):
    """The share of the plain image's keypoints, away from its left part, that the other image has too."""
    xy = tp.detect(plain).xy
    return (KDTree(tp.detect(other).xy).query(xy[xy[:, 0] > 120])[0] < 0.1).mean()


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [("u2", 257, 0), ("u2", 1, 30_000), ("i2", 4, -500), ("u4", 1000, 0), ("f4", 1e-9, 0), ("f8", 1e-3, 290)],
)
def test_type_and_range_do_not_matter(camera, dtype, gain, offset):
    assert recovered(camera, (camera * float(gain) + offset).astype(dtype)) > 0.97


@pytest.mark.parametrize(
    ("dtype", "gain", "offset", "fill"),
    [
        ("f4", 1 / 255, 0, -9999),
        ("i2", 8, 200, -9999),
        ("u2", 16, 0, 65535),
        ("u2", 2, 29_000, 0),
        ("f4", 1, 0, -3.4e38),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_an_undeclared_fill_is_no_data(camera, dtype, gain, offset, fill, channels):
    pixels = np.dstack([camera * float(gain) + offset] * channels).astype(dtype)
    pixels[:, :60] = fill
    valid = intensity(tp.Image(pixels))[1]
    assert not valid[:, :60].any() and valid[:, 60:].all()
    assert recovered(camera, pixels) > 0.95


@pytest.mark.parametrize(("value", "side"), [(65535, 6), (65535, 70), (-9999, 6), (3e38, 6)])
def test_a_saturated_spot_does_not_flatten_the_scene(camera, value, side):
    pixels = np.float32(camera) + 100
    pixels[100 : 100 + side, 20 : 20 + side] = value
    assert intensity(tp.Image(pixels))[1] is None
    assert recovered(camera, pixels) > 0.65


def test_faint_cells_beside_a_bright_clump():
    random, light = np.random.default_rng(0), np.zeros((300, 300))
    light[tuple(random.integers(0, 300, (2, 300)))] = 2000 * random.lognormal(0, 0.7, 300)
    light[150, 150] = 2.3e6
    light = gaussian_filter(light, 2.5) + 10
    a, b = (random.poisson(light).astype(np.uint16) for _ in range(2))
    found = tp.match(a[:-20], b[20:], model="translation", effort="fast")
    assert len(found.points_a) > 200
    np.testing.assert_allclose(found.matrix[:2, 2], (0, -20), atol=0.05)


def blob(noise):
    y, x = np.indices((128, 128))
    return np.exp(-((x - 64) ** 2 + (y - 60) ** 2) / 32) + np.random.default_rng(0).normal(0, noise, x.shape)


def squares():
    pixels = np.random.default_rng(0).uniform(0, 0.05, (128, 128))
    pixels[30:50, 30:50] = pixels[70:110, 60:100] = 1
    return pixels


@pytest.mark.parametrize(
    "make",
    [
        lambda: blob(0),
        lambda: blob(0.01),
        squares,
        lambda: skimage.data.hubble_deep_field()[..., 1] / 255,
        lambda: skimage.data.moon() * np.uint16(257),
    ],
)
def test_ordinary_images_stay_linear(make):
    grey, valid = intensity(tp.Image(pixels := make()))
    unclipped = (grey > -0.5) & (grey < 1.5)
    assert valid is None
    assert np.corrcoef(grey[unclipped], pixels[unclipped])[0, 1] > 1 - 1e-9


@pytest.mark.parametrize("kind", ["rgba", "grey and alpha", "bands and alpha", "nan", "nodata"])
def test_hidden_pixels_take_no_part(camera, kind):
    def hiding(texture):
        pixels, hidden = camera[:256, :256] | 1, np.tile(np.arange(256) < 128, (256, 1))
        if kind in ("nan", "nodata"):
            marker = np.nan if kind == "nan" else float(texture[0, 0] & 254)
            return tp.Image(np.where(hidden, marker, pixels), nodata=None if kind == "nan" else marker)
        bands = {"rgba": 3, "grey and alpha": 1, "bands and alpha": 5}[kind]
        return tp.Image(np.dstack([np.where(hidden, texture, pixels)] * bands + [~hidden]), alpha=True)

    one, other = (tp.extract(hiding(texture)) for texture in (camera[256:, 256:], camera[256:, :256]))
    assert len(one) > 50 and one.keypoints.xy[:, 0].min() > 128
    np.testing.assert_array_equal(one.descriptors, other.descriptors)
