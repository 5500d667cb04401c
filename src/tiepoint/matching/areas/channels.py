"""Oriented-gradient channels, which look alike across sensors.

After Ye, Bruzzone, Shan, Bovolo and Zhu, "Fast and robust matching for multimodal remote sensing image
registration" (CFOG), 2019. Its channels |g · n|, for several directions n, have 96% of their variation in one
harmonic: the gradient g with its angle doubled. So two numbers stand for them here. The gradient itself gives
two more, which keep the sign of an edge and average noise away. All four are divided by the local contrast.
"""

import functools
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, Vector, select, splat, sum_lanes, vmax, vsqrt
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.pyramid import Pyramid
from tiepoint.imaging.sampler import Grid, frame_blocks, from_blocks, sample_into
from tiepoint.imaging.scale_space import PreparedImage

CHANNELS = 4  # x and y of the gradient with its angle doubled, then of the gradient
MARGIN = 2  # samples that the gradient and the pooling take from each side
_BLUR = 0.7  # in samples
_SOFTNESS = 0.5  # of the mean contrast; fainter edges fade instead of being amplified
_FAINTEST = 2e-4  # of the image's range, for a sample; the pyramid rounds at about this
_COVERED = 0.95
_GRAIN = 2.0  # pixels; about the size of the least spot that optics draw
_TILE = 16


@dataclass(frozen=True, eq=False)
class AreaImage:
    """An image whose areas can be sampled, except where its mask is zero or it has no data.

    Attributes:
        faint: its detail is taken to lie under noise. Samples are then wider, and only signed edges count.
    """

    space: PreparedImage
    mask: np.ndarray | None = None
    faint: bool = False

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.space.size

    @property
    def finest(self) -> float:
        """The least distance between samples, in pixels."""
        return _GRAIN if self.faint else 1.0

    def holds(self, points: np.ndarray) -> np.ndarray:
        """(N,) bool: whether each of some (N, 2) points lies on usable pixels."""
        x, y = points.T
        inside = (x >= 0) & (y >= 0) & (x <= self.size[0] - 1) & (y <= self.size[1] - 1)
        for mask in self._masks:
            inside[inside] = mask[y[inside].round().astype(np.intp), x[inside].round().astype(np.intp)]
        return inside

    def pyramids(self) -> tuple[Pyramid, Pyramid | None]:
        """Of the intensities and, unless all are usable, of the usable pixels. The first call builds them."""
        return self.space.pyramid, self._coverage

    def patches(self, frames: np.ndarray, side: int, name: str) -> np.ndarray:
        """(B, side², LANES) scratch intensities around the keypoints of `frame_blocks`; NaN is no data."""
        grid, shape = _grid(side), (len(frames), side * side, LANES)
        intensities, usable = self.pyramids()
        sample_into(patches := scratch(name, shape, np.float32), intensities, frames, grid)
        _clear_outside(patches, frames, grid.points, *self.size)
        if usable:
            sample_into(coverage := scratch("coverage", shape, np.float32), usable, frames, grid)
            patches[~(coverage > _COVERED)] = np.nan
        return patches

    def block_channels(self, frames: np.ndarray, side: int, name: str) -> tuple[np.ndarray, np.ndarray]:
        """(B, CHANNELS, side², LANES) scratch channels, 0 without data, and (B, LANES) contrasts."""
        wide = side + 2 * MARGIN
        channels = scratch(name, (len(frames), CHANNELS, side * side, LANES), np.float32)
        contrast = np.empty((len(frames), LANES), np.float32)
        work = scratch(f"gradients of {name}", (5, wide * wide * LANES), np.float32)
        patches = self.patches(frames, wide, f"patches of {name}").reshape(len(frames), -1)
        _channels(patches, side, side * LANES, LANES, work, channels.reshape(len(frames), -1), contrast)
        return channels, contrast

    def resampled(self, tiles: Keypoints, shape: tuple[int, int]) -> np.ndarray:
        """An image of a shape, from the places in this one of its `tile_centres`. NaN is no data."""
        patches = from_blocks(self.patches(frame_blocks(tiles), _TILE, "area patches"), len(tiles))
        rows, columns = (-(-length // _TILE) for length in shape)
        whole = patches.reshape(rows, columns, _TILE, _TILE).swapaxes(1, 2).reshape(rows * _TILE, -1)
        return whole[: shape[0], : shape[1]].copy()

    def thumbnail(self, spacing: float) -> np.ndarray:
        """The whole image, with a sample for every `spacing` pixels."""
        width, height = (max(int(length / spacing), 1) for length in self.size)
        centres = (tile_centres((height, width)).xy + 0.5) * spacing - 0.5
        return self.resampled(Keypoints.from_points(centres, scales=spacing), (height, width))

    @property
    def _masks(self) -> list[np.ndarray]:
        return [mask for mask in (self.mask, self.space.valid) if mask is not None]

    @functools.cached_property
    def _coverage(self) -> Pyramid | None:
        if not self._masks or (usable := np.logical_and.reduce(self._masks)).all():
            return None
        return PreparedImage(Image(usable.view(np.uint8))).pyramid


ImagePair: TypeAlias = tuple[AreaImage, AreaImage]


def as_faint(images: ImagePair) -> ImagePair:
    """The images, for the search for detail that lies under noise."""
    return replace(images[0], faint=True), replace(images[1], faint=True)


def tile_centres(shape: tuple[int, int]) -> Keypoints:
    """The tiles of an image of a shape, row by row. Each is sampled under one affine map."""
    y, x = np.mgrid[: shape[0] : _TILE, : shape[1] : _TILE].reshape(2, -1)
    return Keypoints.from_points(np.c_[x, y] + (_TILE - 1) / 2, scales=1.0)


def dense_channels(grey: np.ndarray) -> np.ndarray:
    """(CHANNELS, H, W) of a whole image in which NaN is no data."""
    height, width = grey.shape
    stride = -(-width // LANES) * LANES
    padded = np.full((height + 2 * MARGIN + 1, stride + 2 * MARGIN), np.nan, np.float32)
    padded[MARGIN : MARGIN + height, MARGIN : MARGIN + width] = grey
    channels, contrast = np.empty((CHANNELS, height, stride), np.float32), np.empty((1, LANES), np.float32)
    work = scratch("gradients", (5, padded.size), np.float32)
    _channels(padded.reshape(1, -1), height, stride, 1, work, channels.reshape(1, -1), contrast)
    return channels[..., :width]


@functools.cache
def _grid(side: int) -> Grid:
    return Grid.square(side, side / 2, _BLUR)


@kernel
def _clear_outside(
    patches: np.ndarray, frames: np.ndarray, points: np.ndarray, width: int, height: int
) -> None:
    for block in range(len(frames)):
        frame, patch = frames[block], patches[block]
        for i in range(len(points)):
            u, v = item(points, 2 * i), item(points, 2 * i + 1)
            x = load(frame, 0) + load(frame, 2 * LANES) * u + load(frame, 3 * LANES) * v
            y = load(frame, LANES) + load(frame, 4 * LANES) * u + load(frame, 5 * LANES) * v
            inside = (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)
            store(patch, i * LANES, select(inside, load(patch, i * LANES), np.nan))


@kernel(inline=True)
def _smooth(values: np.ndarray, at: int, step: int) -> Vector:
    return (load(values, at - step) + load(values, at + step)) * 0.25 + load(values, at) * 0.5


@kernel(inline=True)
def _pooled(values: np.ndarray, at: int, step: int, stride: int) -> Vector:
    outer = _smooth(values, at - stride, step) + _smooth(values, at + stride, step)
    return outer * 0.25 + _smooth(values, at, step) * 0.5


@kernel
def _channels(
    images: np.ndarray,
    rows: int,
    length: int,
    step: int,
    work: np.ndarray,
    channels: np.ndarray,
    contrast: np.ndarray,
) -> None:
    """The channels of images with a margin, whose neighbours in a row lie `step` apart.

    A step of `LANES` has an image in each lane, and a step of 1 has one image across the lanes.
    """
    stride, plane = length + 2 * MARGIN * step, work.shape[1]
    # A gradient from the end of one row to the start of the next is none. A whole image has NaN there.
    end = (rows + 2 * MARGIN - 1) * stride
    run = end - stride if step == 1 else stride
    for n in range(len(images)):
        grey, total, count = images[n], splat(0.0), splat(0.0)
        for start in range(stride, end, run):
            for at in range(start + step, start + run - step, LANES):
                gx = (_smooth(grey, at + step, stride) - _smooth(grey, at - step, stride)) * 0.5
                gy = (_smooth(grey, at + stride, step) - _smooth(grey, at - stride, step)) * 0.5
                size = vsqrt(gx * gx + gy * gy)
                inverse = 1 / vmax(size, 1e-12)
                store(work, at, size)
                store(work, plane + at, (gx * gx - gy * gy) * inverse)
                store(work, 2 * plane + at, 2 * gx * gy * inverse)
                store(work, 3 * plane + at, gx)
                store(work, 4 * plane + at, gy)
                total += select(size == size, size, 0)
                count += select(size == size, splat(1.0), 0)
        if step == 1:
            total, count = splat(sum_lanes(total)), splat(sum_lanes(count))
        mean = total / vmax(count, 1)
        store(contrast, n * LANES, mean)
        floor, target = mean * _SOFTNESS + _FAINTEST, channels[n]
        for row in range(rows):
            for column in range(0, length, LANES):
                at, to = (row + MARGIN) * stride + MARGIN * step + column, row * length + column
                gain = 1 / (_pooled(work, at, step, stride) + floor)
                known = gain == gain
                for k in range(2):
                    doubled = _pooled(work, (1 + k) * plane + at, step, stride)
                    store(target, k * rows * length + to, select(known, doubled * gain, 0))
                    signed = load(work, (3 + k) * plane + at)
                    store(target, (2 + k) * rows * length + to, select(known, signed * gain, 0))
