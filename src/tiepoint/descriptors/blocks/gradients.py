"""Transforms of the gradient: votes for direction bins, and rectified directional derivatives.

Directions turn from the patch's first axis against its second, as Lowe's do.
"""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, Vector, select, vmax, vmin, vsqrt
from tiepoint.descriptors.blocks.pooling import ChannelTransform

ARCTANGENT = (1.2673, -0.3676, 0.1003)  # odd powers of a slope up to 1, for its angle in eighths of a turn


def direction_bins(count: int, *, quadratic: bool = False) -> ChannelTransform:
    """The gradient's length, shared among the nearest directions by a linear or a quadratic B-spline."""
    return ChannelTransform(
        _quadratic if quadratic else _linear, np.arange(count, dtype=np.float32)[:, None], count
    )


def rectified_derivatives(count: int) -> ChannelTransform:
    """The positive part of the derivative in each of `count` directions."""
    angles = 2 * np.pi * np.arange(count) / count
    return ChannelTransform(_rectified, np.c_[np.cos(angles), np.sin(angles)].astype(np.float32), count)


@kernel(inline=True)
def gradient(patch: np.ndarray, at: int, stride: int) -> tuple[Vector, Vector]:
    """Central differences, with y pointing up."""
    return (
        load(patch, at + LANES) - load(patch, at - LANES),
        load(patch, at - stride) - load(patch, at + stride),
    )


@kernel(inline=True)
def eighths(x: Vector, y: Vector) -> Vector:
    """The angle of (x, y) in eighths of a turn, from 0 to 8, within 0.04°."""
    slope = vmin(abs(x), abs(y)) / (vmax(abs(x), abs(y)) + 1e-12)
    angle = slope * (ARCTANGENT[0] + slope * slope * (slope * slope * ARCTANGENT[2] + ARCTANGENT[1]))
    angle = select(abs(y) > abs(x), 2 - angle, angle)
    angle = select(x < 0, 4 - angle, angle)
    return select(y < 0, 8 - angle, angle)


@kernel(inline=True)
def _nearness(angle: Vector, direction: float, half_turn: float) -> Vector:
    """One minus the distance round the circle."""
    return abs(abs(angle - direction) - half_turn) - (half_turn - 1)


@kernel(inline=True)
def _linear(patch: np.ndarray, at: int, stride: int, table: np.ndarray, out: np.ndarray, to: int) -> None:
    x, y = gradient(patch, at, stride)
    length, angle = vsqrt(x * x + y * y), eighths(x, y) * (len(table) / 8)
    for k in range(len(table)):
        store(out, to + k * LANES, vmax(_nearness(angle, item(table, k), len(table) / 2), 0) * length)


@kernel(inline=True)
def _quadratic(patch: np.ndarray, at: int, stride: int, table: np.ndarray, out: np.ndarray, to: int) -> None:
    x, y = gradient(patch, at, stride)
    length, angle = vsqrt(x * x + y * y), eighths(x, y) * (len(table) / 8)
    for k in range(len(table)):
        near = _nearness(angle, item(table, k), len(table) / 2)
        wide, narrow = vmax(near + 0.5, 0), vmax(near - 0.5, 0)
        store(out, to + k * LANES, (wide * wide * 0.5 - narrow * narrow * 1.5) * length)


@kernel(inline=True)
def _rectified(patch: np.ndarray, at: int, stride: int, table: np.ndarray, out: np.ndarray, to: int) -> None:
    x, y = gradient(patch, at, stride)
    for k in range(len(table)):
        store(out, to + k * LANES, vmax(x * item(table, 2 * k) + y * item(table, 2 * k + 1), 0))
