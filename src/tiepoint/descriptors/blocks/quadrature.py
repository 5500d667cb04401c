"""Steerable quadrature filters (Freeman and Adelson 1991) as a transform.

The even filter is a Gaussian's fourth derivative. The odd one is its Hilbert transform, computed outright
in place of the paper's polynomial fit.
"""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.unroll import unrolled
from tiepoint.compute.vector import LANES, Vector, splat, vmax
from tiepoint.descriptors.blocks.pooling import ChannelTransform

RIM, _DIRECTIONS = 4, 4
_COLUMNS = 2 + 2 * _DIRECTIONS


def quadrature_filters(sigma: float) -> np.ndarray:
    """(4, 9, 9) complex: for each direction, the even filter plus i times the odd. Each sums to zero."""
    v, u = np.indices((2 * RIM + 1,) * 2) - RIM
    rotated = (u + 1j * v) / sigma * np.exp(-1j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)[:, None, None]
    waves = np.linspace(0, 6, 31)
    profile = (waves**4 * np.exp(-(waves**2) / 2 + 1j * rotated.real[..., None] * waves)).mean(-1)
    inside = np.hypot(u, v) < RIM + 0.5
    filters = profile * np.exp(-(rotated.imag**2) / 2) * inside
    bell = np.exp(-(abs(rotated) ** 2) / 2) * inside
    return filters - bell * filters.sum((1, 2), keepdims=True) / bell.sum((1, 2), keepdims=True)


def quadrature(sigma: float) -> ChannelTransform:
    """16 channels: the positive and the negative part of each even response, then of each odd one."""
    filters = quadrature_filters(sigma).reshape(_DIRECTIONS, -1)
    v, u = np.indices((2 * RIM + 1,) * 2).reshape(2, -1) - RIM
    # Opposite taps are equal or opposite, so half of them say all.
    taps = np.c_[u, v, filters.real.T, filters.imag.T][: len(u) // 2]
    return ChannelTransform(_respond, taps[taps[:, 2:].any(1)].astype(np.float32), 4 * _DIRECTIONS, RIM)


@kernel(inline=True)
def _clear(k: int, sums: np.ndarray) -> None:
    store(sums, k * LANES, splat(0.0))


@kernel(inline=True)
def _add(k: int, even: Vector, odd: Vector, table: np.ndarray, at: int, sums: np.ndarray) -> None:
    store(sums, k * LANES, load(sums, k * LANES) + (even if k < _DIRECTIONS else odd) * item(table, at + k))


@kernel(inline=True)
def _rectify(k: int, sums: np.ndarray, out: np.ndarray, to: int) -> None:
    store(out, to + 2 * k * LANES, vmax(load(sums, k * LANES), 0))
    store(out, to + (2 * k + 1) * LANES, vmax(-load(sums, k * LANES), 0))


@kernel(inline=True)
def _respond(patch: np.ndarray, at: int, stride: int, table: np.ndarray, out: np.ndarray, to: int) -> None:
    sums, twice = local((8, LANES), np.float32), load(patch, at) * 2
    unrolled(8, _clear, (sums,))
    for tap in range(0, table.size, _COLUMNS):
        apart = int(item(table, tap)) * LANES + int(item(table, tap + 1)) * stride
        ahead, behind = load(patch, at + apart), load(patch, at - apart)
        unrolled(8, _add, (ahead + behind - twice, ahead - behind, table, tap + 2, sums))
    unrolled(8, _rectify, (sums, out, to))
