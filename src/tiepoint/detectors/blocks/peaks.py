"""Maxima of one plane, located between the samples by Newton's method on the biquadratic through nine."""

import numpy as np

from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, load_pairs, store
from tiepoint.compute.vector import (
    LANES,
    Vector,
    bits,
    lane_numbers,
    lowest_bit,
    select,
    splat,
    to_float,
    to_int,
    vmax,
)
from tiepoint.detectors.blocks.extrema import FARTHEST, NEWTON_STEPS, search_window
from tiepoint.imaging.scale_space import OctaveTile

_ROWS = 64 // LANES  # whose verdicts share a word; peaks are too common to branch on every vector


def find_peaks(tile: OctaveTile, response: np.ndarray, least: float) -> np.ndarray:
    """(3, N) float32: x and y in pixels of the tile's octave, and the height of each peak over `least`.

    `response` is laid out like a level of the tile, and valid one pixel outside it.
    """
    places = scratch("peaks", (tile.width + 1) * (tile.height + 1) // 4 + LANES, np.int32)
    count = _scan(response, search_window(tile), least, places)
    places[count : count + LANES] = places[0]
    found = np.empty((3, count + LANES), np.float32)
    _locate(response, places, tile.x - tile.inset, tile.y - tile.inset, found)
    return found[:, :count]


@kernel(inline=True)
def _three(plane: np.ndarray, at: int) -> tuple[Vector, Vector, Vector]:
    return load(plane, at - 1), load(plane, at), load(plane, at + 1)


@kernel
def _scan(plane: np.ndarray, window: tuple[int, int, int, int], least: float, places: np.ndarray) -> int:
    """Lists the samples over all eight neighbours. Of equal neighbours, only the first can count."""
    (left, right, top, bottom), stride, count = window, plane.shape[1], 0
    # A walk down a strip of columns loads each row once.
    for x in range(left // LANES * LANES, right if top < bottom else 0, LANES):
        inside = (lane_numbers() >= left - x) & (lane_numbers() < right - x)
        floor = select(inside, splat(least), np.inf)
        west, value, east = _three(plane, (top - 1) * stride + x)
        above = vmax(vmax(west, value), east)
        west, value, east = _three(plane, top * stride + x)
        for first in range(top, bottom, _ROWS):
            hits = 0
            for row in range(min(_ROWS, bottom - first)):
                a, b, c = _three(plane, (first + row + 1) * stride + x)
                before, after = vmax(vmax(above, west), floor), vmax(vmax(vmax(a, b), c), east)
                hits |= bits((value > before) & (value >= after)) << row * LANES
                above, west, value, east = vmax(vmax(west, value), east), a, b, c
            while hits:
                bit = lowest_bit(hits)
                hits &= hits - 1
                places[count] = (first + bit // LANES) * stride + x + bit % LANES
                count += 1
    return count


@kernel(inline=True)
def _parabola(before: Vector, middle: Vector, after: Vector, at: Vector) -> tuple[Vector, Vector, Vector]:
    """Value, slope and curvature at `at`."""
    slope, curvature = (after - before) * 0.5, before + after - middle - middle
    return middle + at * (slope + curvature * at * 0.5), slope + curvature * at, curvature


@kernel(inline=True)
def _row(plane: np.ndarray, shift: int, places: np.ndarray, first: int) -> tuple[Vector, Vector, Vector]:
    before, middle = load_pairs(plane, shift - 1, places, first)
    return before, middle, load_pairs(plane, shift, places, first)[1]


@kernel
def _locate(plane: np.ndarray, places: np.ndarray, left: int, top: int, found: np.ndarray) -> None:
    stride, length = plane.shape[1], found.shape[1]
    for first in range(0, length - LANES, LANES):
        a, b, c = _row(plane, -stride, places, first)
        d, e, f = _row(plane, 0, places, first)
        g, h, i = _row(plane, stride, places, first)
        # Each axis by itself gives a start, which also serves on a ridge, where Newton's method strays.
        x = start_x = (d - f) * 0.5 / ((d - e) + (f - e))
        y = start_y = (b - h) * 0.5 / ((b - e) + (h - e))
        value = splat(0.0)
        for _ in range(NEWTON_STEPS - 1):
            above, level, below = _parabola(a, b, c, x), _parabola(d, e, f, x), _parabola(g, h, i, x)
            value, gy, yy = _parabola(above[0], level[0], below[0], y)
            gx, xy, _ = _parabola(above[1], level[1], below[1], y)
            xx = _parabola(above[2], level[2], below[2], y)[0]
            inverse = 1 / (xx * yy - xy * xy)
            x, y = x - (yy * gx - xy * gy) * inverse, y - (xx * gy - xy * gx) * inverse
        settled = (abs(x) < FARTHEST) & (abs(y) < FARTHEST) & (value >= e)
        place = load(places, first)
        row = to_int((to_float(place) + 0.5) / stride)
        store(found, first, to_float(place - row * stride + left) + select(settled, x, start_x))
        store(found, length + first, to_float(row + top) + select(settled, y, start_y))
        store(found, 2 * length + first, select(settled, value, e))
