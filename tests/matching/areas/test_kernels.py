"""The kernels of area matching, against plain NumPy."""

import numpy as np
import pytest
from areas import area_pair
from numpy.lib.stride_tricks import sliding_window_view
from scenes import texture

from tiepoint.compute import buffers
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.sampler import frame_blocks
from tiepoint.matching.areas.channels import MARGIN, dense_channels
from tiepoint.matching.areas.correlation import correlate_blocks

pytestmark = pytest.mark.kernels
SHAPES = [(1, 1), (1, 40), (40, 1), (3, 3), (5, 5), (7, 16), (9, 17), (33, 47)]


def smoothed(values):
    return (values[:-2] + 2 * values[1:-1] + values[2:]) / 4


def pooled(values):
    return smoothed(smoothed(values).T).T


def plain_channels(grey):
    """The channels within an image's margin, and its contrast."""
    across, down = grey[:, 2:] - grey[:, :-2], grey[2:] - grey[:-2]
    gradient = (smoothed(across) + 1j * smoothed(down.T).T) / 2
    size = abs(gradient)
    doubled = size * np.exp(2j * np.angle(gradient))
    contrast = np.nansum(size) / max(np.isfinite(size).sum(), 1)
    planes = [pooled(x) for x in (doubled.real, doubled.imag)]
    planes += [x[1:-1, 1:-1] for x in (gradient.real, gradient.imag)]
    return np.nan_to_num(planes / (pooled(size) + contrast / 2 + 2e-4)), contrast


def plain_correlation(template, window):
    known = template.any(0)
    template = known * (template - template.sum((1, 2), keepdims=True) / max(known.sum(), 1))
    views = sliding_window_view(window, template.shape)[0]
    views = views - views.mean((3, 4), keepdims=True)
    energy, variances = np.square(template).sum(), np.square(views).sum((2, 3, 4))
    return np.tensordot(views, template, 3) / np.sqrt(energy * np.maximum(variances, energy / 10) + 1e-3)


def channels_around(image, keypoints, side):
    wide = side + 2 * MARGIN
    patches = image.patches(frame_blocks(keypoints), wide, "test").swapaxes(1, 2).reshape(-1, wide, wide)
    return [plain_channels(patch) for patch in patches[: len(keypoints)]]


def scattered(count, shape, seed):
    """Turned and scaled frames, of which some reach outside the image."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(-0.1, 1.1, (count, 2)) * shape[::-1]
    return Keypoints.from_points(xy, scales=rng.uniform(0.7, 2, count), angles=rng.uniform(0, 6, count))


def spoil_scratch():
    for raw, _, _ in vars(buffers._kept).values():
        raw.fill(100)  # vast, as floats


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("gaps", [False, True])
def test_dense_channels(shape, gaps):
    grey = np.random.default_rng(0).random(shape, np.float32)
    if gaps:
        grey[shape[0] // 2, shape[1] // 3 :: 11] = np.nan
    expected = plain_channels(np.pad(grey, MARGIN, constant_values=np.nan))[0]
    spoil_scratch()
    np.testing.assert_allclose(dense_channels(grey), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "count", "side", "reach"),
    [
        ((70, 91), 19, 16, 7),
        ((70, 91), 1, 5, 2),
        ((131, 120), 3, 40, 12),
        *((shape, 2, 7, 2) for shape in SHAPES),
    ],
)
def test_block_correlation(shape, count, side, reach, set_threads):
    set_threads(1)
    grey = texture((140, 140))[: shape[0], : shape[1]]
    images = area_pair(grey, np.square(1 - grey))
    a = scattered(count, shape, 1)
    b = Keypoints(a.xy + 1.3, a.frames, a.scores)
    sides = channels_around(images[0], a, side), channels_around(images[1], b, side + 2 * reach)
    spoil_scratch()
    found = correlate_blocks(images, a, b, side, reach)
    for row, ((template, first), (window, second)) in enumerate(zip(*sides, strict=True)):
        np.testing.assert_allclose(
            found.unsigned[row], plain_correlation(template[:2], window[:2]), atol=0.02
        )
        np.testing.assert_allclose(found.signed[row], plain_correlation(template[2:], window[2:]), atol=0.02)
        np.testing.assert_allclose(found.contrast[row], (first, second), atol=1e-5)


def test_no_blocks_give_no_surfaces():
    none = scattered(0, (9, 9), 0)
    assert correlate_blocks(area_pair(*[texture((9, 9))] * 2), none, none, 16, 7).signed.shape == (0, 15, 15)
