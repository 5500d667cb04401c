"""Smoothed intensities at a few places around each keypoint, from the byte pyramid.

Nothing is blurred for them: a field is one bilinear sample of the level whose pixels are as coarse as the
field is wide. Samples come in blocks of shape (fields, LANES), one keypoint to a lane.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from tiepoint.compute import threads
from tiepoint.compute.buffers import round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, load_pairs, local, store
from tiepoint.compute.pixels import blend_bytes, load_squares
from tiepoint.compute.vector import (
    LANES,
    Vector,
    as_floats,
    as_ints,
    dot2,
    splat,
    to_float,
    to_int,
    vmax,
    vmin,
)
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.binary.byte_pyramid import COLUMNS, HEIGHT, OFFSET, STEP, WIDTH, ZOOM, byte_pyramid
from tiepoint.imaging.sampler import from_blocks
from tiepoint.imaging.scale_space import PreparedImage

PIXEL = 0.5  # in σ: a pixel of the level on which FAST found a corner
LEVEL_BLUR = 0.75  # of a bilinear sample, in its level's pixels
WHITE = 255 * 64 * 64  # a sample's largest value
_LEVELS_PER_OCTAVE = 1 / math.log2(STEP)
_CHUNK_BYTES = 1 << 18
_RUN = 16  # fields whose addresses are all known before the first is fetched


@dataclass(frozen=True, eq=False)
class ReceptiveFields:
    """A pattern of receptive fields. Fields of one blur should follow each other.

    Attributes:
        points: (P, 2) in a keypoint's own coordinates, whose unit is σ.
        blurs: the deviation of each field, or of all, in the same unit.
    """

    points: np.ndarray
    blurs: np.ndarray | float

    @cached_property
    def rows(self) -> np.ndarray:
        """(P, 3) float32: each point, and the level that suits it when σ is one pixel."""
        levels = np.log2(np.broadcast_to(self.blurs, len(self.points)) / LEVEL_BLUR) * _LEVELS_PER_OCTAVE
        return np.ascontiguousarray(np.c_[self.points, levels], np.float32)


def read_fields(space: PreparedImage, keypoints: Keypoints, fields: ReceptiveFields) -> np.ndarray:
    """(N, P) int32 intensities from 0 to `WHITE`. Outside the image, its edge repeats."""

    def copy(samples: np.ndarray, _frames: np.ndarray, rows: np.ndarray) -> None:
        rows[:] = from_blocks(samples, len(rows))

    return map_fields(space, keypoints, fields, copy, len(fields.points), np.int32)


def map_fields(
    space: PreparedImage,
    keypoints: Keypoints,
    fields: ReceptiveFields,
    function: Callable[[np.ndarray, np.ndarray, np.ndarray], None],
    width: int,
    dtype: DTypeLike,
) -> np.ndarray:
    """An (N, width) row for each keypoint.

    `function(samples, frames, rows)` is called on all threads. It fills B · LANES rows, given their
    (B, P, LANES) samples and (B · LANES, 6) positions and frames.
    """
    pyramid, count, points = byte_pyramid(space), len(keypoints), fields.rows
    frames = np.zeros((round_up(count, LANES), 6), np.float32)
    frames[:count, :2], frames[:count, 2:] = keypoints.xy, keypoints.frames.reshape(-1, 4)
    results = np.empty((len(frames), width), dtype)
    blocks = max(_CHUNK_BYTES // (4 * LANES * len(points)), 1)

    def work(span: tuple[int, int]) -> None:
        rows = slice(span[0] * LANES, span[1] * LANES)
        samples = scratch("fields", (blocks, len(points), LANES), np.int32)[: span[1] - span[0]]
        _read(pyramid.pixels, pyramid.table, frames[rows], points, samples)
        function(samples, frames[rows], results[rows])

    threads.run(work, threads.shares(len(frames) // LANES, blocks))
    return results[:count]


@kernel(inline=True)
def _log2(x: Vector) -> Vector:
    """The binary logarithm to within 0.01, from the float's own exponent and a parabola."""
    fraction = to_float(as_ints(x) & 0x7FFFFF) * 2.0**-23
    return to_float(as_ints(x)) * 2.0**-23 - 127 + fraction * (1 - fraction) * 0.346


@kernel
def _read(
    pixels: np.ndarray, table: np.ndarray, frames: np.ndarray, points: np.ndarray, samples: np.ndarray
) -> None:
    """Positions within a level count in 64ths of its pixels."""
    lanes, rows = local((6, LANES), np.float32), local(LANES, np.int32)
    addresses, weights = local((_RUN, 2, LANES), np.int32), local((_RUN, 2, LANES), np.int32)
    for block in range(len(samples)):
        for lane in range(LANES):
            for k in range(6):
                lanes[k, lane] = item(frames, 6 * (block * LANES + lane) + k)
        x = load(lanes, 0) - 0.5 * (table[0, WIDTH] - 1)
        y = load(lanes, LANES) - 0.5 * (table[0, HEIGHT] - 1)
        xu, xv = load(lanes, 2 * LANES), load(lanes, 3 * LANES)
        yu, yv = load(lanes, 4 * LANES), load(lanes, 5 * LANES)
        depth = _log2(abs(xu * yv - xv * yu)) * (0.5 * _LEVELS_PER_OCTAVE) + 0.5
        start = 0
        while start < len(points):
            own = item(points, 3 * start + 2)
            store(rows, 0, to_int(vmin(vmax(depth + own, 0.0), len(table) - 1)) * COLUMNS)
            offset, stride = load_pairs(table, OFFSET, rows, 0)
            width, height = load_pairs(table, WIDTH, rows, 0)
            scale = as_floats(load_pairs(table, ZOOM, rows, 0)[0]) * 64
            right, bottom = to_float(width - 1) * 64, to_float(height - 1) * 64
            centre_x, centre_y = x * scale + right * 0.5 + 0.5, y * scale + bottom * 0.5 + 0.5
            a, b, c, d = xu * scale, xv * scale, yu * scale, yv * scale
            count = _RUN
            while count == _RUN:
                count = 0
                while count < min(_RUN, len(points) - start) and item(points, 3 * (start + count) + 2) == own:
                    u, v = item(points, 3 * (start + count)), item(points, 3 * (start + count) + 1)
                    at_x = to_int(vmin(vmax(centre_x + a * u + b * v, 0.0), right))
                    at_y = to_int(vmin(vmax(centre_y + c * u + d * v, 0.0), bottom))
                    upper, at = offset + (at_y >> 6) * stride + (at_x >> 6), 2 * count * LANES
                    store(addresses, at, upper)
                    store(addresses, at + LANES, upper + stride)
                    store(weights, at, (at_x & 63) * 0x00FF00FF + 0x00400040)
                    store(weights, at + LANES, (at_y & 63) * 0xFFFF + 64)
                    count += 1
                for i in range(count):
                    at = 2 * i * LANES
                    across = blend_bytes(load_squares(pixels, 0, addresses, at), load(weights, at))
                    value = dot2(splat(0), across, load(weights, at + LANES))
                    store(samples, (block * len(points) + start + i) * LANES, value)
                start += count
