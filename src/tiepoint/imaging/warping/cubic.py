"""Cubic interpolation whose kernel widens where a map shrinks the image.

Keys, "Cubic convolution interpolation for digital image processing", 1981, with a = -1/2, and Heckbert,
"Fundamentals of texture mapping and image warping", 1989. The footprint of an output pixel is the ellipse
J Jᵀ of the map's Jacobian J, with no axis under one pixel. Its triangular root gives a width, a height and
a shear, and a source pixel at offset (dx, dy) has the weight k((dx - shear dy) / width) k(dy / height).

So a footprint of one pixel is plain bicubic interpolation, and a shrink along one direction blurs along that
direction alone. The work follows the footprint's area, whichever way it lies, and without shear the kernel is
separable.
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.compute.buffers import round_up, scratch
from tiepoint.compute.columns import NARROW, sum_columns
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, local, store
from tiepoint.compute.vector import (
    LANES,
    Vector,
    bits,
    lane_numbers,
    max_lanes,
    min_lanes,
    select,
    splat,
    to_float,
    to_int,
    vmax,
    vmin,
    vsqrt,
)

_LONGEST = 32.0  # axis of a footprint, which bounds the work for a pixel at a horizon
_SLIGHT, _FULL = 1.1, 1.15  # a shrink up to the first aliases too little to pay for a wider kernel
_UPRIGHT = 0.1  # a correlation of x and y up to this is left out, which changes no axis by over 5%
_TRACE = 1.02  # a width or height up to this is not worth a fifth tap
_BAND, _STEADY = 16, 0.05  # rows, and the change of a footprint over them that is taken to be linear
_TAPS = 4 * int(_LONGEST) + 2
_FAR = 1e9
_OUTSIDE, _PLAIN, _WIDENED, _SHEARED = range(4)  # what a vector of pixels needs


class Survey(NamedTuple):
    """A tile's positions and footprints. Only `covered` outlasts this thread's next survey.

    Attributes:
        fields: (5, H + 2, stride): x, y, width, height and shear, from row 1 and column `LANES` on.
        kinds: what each vector needs. Only the fields that it needs are filled in.
        covered: (H, W in whole vectors) bytes, 1 for the pixels within the limits. The rest speaks of these.
        bounds: left, top, right and bottom of the positions.
        shortest: the shortest axis of a footprint, before it is capped.
        largest: the largest width and height, and the most that a kernel's top row is moved by shear.
        whole: each pixel is just one of the source.
    """

    fields: np.ndarray
    kinds: np.ndarray
    covered: np.ndarray
    bounds: tuple[float, float, float, float]
    shortest: float
    largest: tuple[float, float, float]
    whole: bool

    def box(self, *, widened: bool = True) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the pixels that `interpolate` may read, or of the nearest ones."""
        left, top, right, bottom = self.bounds
        width, height, lean = self.largest if widened else (1, 1, 0)
        # A narrow kernel starts late, and yet takes as many taps as the widest in its vector.
        return (
            math.floor(left - lean - 2 * width) - 1,
            math.floor(top - 2 * height) - 1,
            math.floor(right + lean + 4 * width) + 1,
            math.floor(bottom + 4 * height) + 1,
        )


def survey(
    x: np.ndarray, y: np.ndarray, origin: tuple[int, int], limits: tuple[float, float, float, float]
) -> Survey:
    """Of a tile's float64 positions, which come with a ring of neighbours around them.

    The result counts from `origin`: near it, single precision is enough. `limits` are the source's left, top,
    right and bottom.
    """
    (height, width), (x0, y0) = x.shape, origin
    padded = round_up(width - 2, LANES)
    fields = scratch("cubic fields", (5, height, padded + 2 * LANES), np.float32)
    kinds = scratch("cubic kinds", (height - 2, padded // LANES), np.uint8)
    covered = np.empty((height - 2, padded), np.uint8)
    limits = limits[0] - x0, limits[1] - y0, limits[2] - x0, limits[3] - y0
    return Survey(fields, kinds, covered, *_survey(x, y, (x0, y0), limits, fields, kinds, covered))


def interpolate(window: np.ndarray, found: Survey) -> np.ndarray:
    """(C, H, W) scratch: the (rows, columns, C) `window` of a survey's box, sampled where it is covered.

    A vector may hang over the window's end, so more rows must follow.
    """
    channels = window.shape[2]
    values = scratch("cubic values", (channels, *found.covered.shape), np.float32)
    columns = scratch("cubic columns", (_TAPS * channels + LANES, LANES), np.float32)
    box = np.array(found.box()[:2] + found.bounds, np.float32)
    _interpolate(window, found.fields, found.kinds, box, np.empty(LANES, np.int32), columns, values)
    return values


@kernel(inline=True)
def _slopes(fields: np.ndarray, at: int, plane: int, step: int) -> tuple[Vector, Vector]:
    """dx and dy towards the nearer of two opposite neighbours, so that a map may end or jump."""
    x, y = load(fields, at), load(fields, at + plane)
    x0, y0 = load(fields, at - step) - x, load(fields, at + plane - step) - y
    x1, y1 = load(fields, at + step) - x, load(fields, at + plane + step) - y
    before, after = vmin(abs(x0) + abs(y0), _FAR), vmin(abs(x1) + abs(y1), _FAR)
    known = vmin(before, after) < _FAR
    return select(known, select(before < after, x0, x1), 0), select(known, select(before < after, y0, y1), 0)


@kernel(inline=True)
def _eased(value: Vector, start: float, end: float, least: float) -> Vector:
    """`least` up to `start`, and the value itself from `end` on, with no step that would show as a seam."""
    return vmax(vmin(value, least + (end - least) / (end - start) * (value - start)), least)


@kernel(inner=True)
def _footprints(fields: np.ndarray, at: int, inside: Vector) -> tuple[int, Vector, Vector, Vector, Vector]:
    """A vector's kind, widths, heights, shears and squared shortest axes. Lanes not `inside` are plain."""
    plane, stride, one = fields.shape[1] * fields.shape[2], fields.shape[2], splat(1.0)
    xu, yu = _slopes(fields, at, plane, 1)
    xv, yv = _slopes(fields, at, plane, stride)
    xx, xy, yy = xu * xu + xv * xv, xu * yu + xv * yv, yu * yu + yv * yv
    mean, half = (xx + yy) * 0.5, (xx - yy) * 0.5
    gap = vsqrt(half * half + xy * xy)  # the squared axes are `mean` plus and minus this
    if not bits(inside & (mean + gap > _SLIGHT**2)):
        return _PLAIN, one, one, splat(0.0), one
    long, shortest = select(inside, mean + gap, 1.0), select(inside, vmax(mean - gap, 1.0), 1.0)
    long = vmin(_eased(long, _SLIGHT**2, _FULL**2, 1.0), _LONGEST**2)
    short = vmin(_eased(shortest, _SLIGHT**2, _FULL**2, 1.0), _LONGEST**2)
    uneven, spread = (gap > 1e-6) & (long > short), (long - short) * 0.5 / gap
    mean, half, xy = (long + short) * 0.5, select(uneven, half * spread, 0), select(uneven, xy * spread, 0)
    across = vsqrt(_eased(mean + half, _TRACE**2, _TRACE**3, 1.0))
    down = vsqrt(_eased(mean - half, _TRACE**2, _TRACE**3, 1.0))
    if not bits(abs(xy) > _UPRIGHT * across * down):
        return _WIDENED, across, down, splat(0.0), shortest
    correlation = _eased(abs(xy) / (across * down), _UPRIGHT, 1.5 * _UPRIGHT, 0.0)
    shear = select(xy < 0, -correlation, correlation) * across / down
    return _SHEARED, vmax(across * vsqrt(1 - correlation * correlation), 1.0), down, shear, shortest


@kernel(inline=True)
def _within(x: Vector, y: Vector, limits: tuple[float, float, float, float]) -> Vector:
    return (x >= limits[0]) & (y >= limits[1]) & (x < limits[2]) & (y < limits[3])


@kernel
def _survey(
    xs: np.ndarray,
    ys: np.ndarray,
    origin: tuple[int, int],
    limits: tuple[float, float, float, float],
    fields: np.ndarray,
    kinds: np.ndarray,
    covered: np.ndarray,
) -> tuple[tuple[float, float, float, float], float, tuple[float, float, float], bool]:
    stride, height, width, whole = fields.shape[2], len(covered), xs.shape[1] - 2, True
    plane = fields.shape[1] * stride
    left = top = shortest = splat(_FAR)
    right = bottom = splat(-_FAR)
    widest, tallest, lean = splat(1.0), splat(1.0), splat(0.0)
    for first in range(0, height, _BAND):
        last = min(first + _BAND, height) - 1
        # Positions are converted just ahead of their use, while the cache still holds them.
        for row in range(first + 2 if first else 0, last + 3):
            for axis, side in enumerate((xs, ys)):
                given, line, zero = side[row], fields[axis, row, LANES - 1 :], np.float64(origin[axis])
                for column in range(len(given)):
                    line[column] = given[column] - zero
        for vector in range(kinds.shape[1]):
            real = lane_numbers() < width - vector * LANES
            start = (first + 1) * stride + (vector + 1) * LANES
            end = start + (last - first) * stride
            # Where the band's first and last rows have nearly the same footprints, the others lie between.
            inside = real & _within(load(fields, start), load(fields, start + plane), limits)
            inside &= _within(load(fields, end), load(fields, end + plane), limits)
            kind, across, down, shear, short = _footprints(fields, start, inside)
            final = _footprints(fields, end, inside)
            wider, taller, turned = final[1] - across, final[2] - down, final[3] - shear
            change = vmax(vmax(abs(wider), abs(turned) * down) / across, abs(taller) / down)
            steady = not bits(real & ~(inside & (change < _STEADY)))
            kind, short, share = max(kind, final[0]), vmin(short, final[4]), 1 / max(last - first, 1)
            wider, taller, turned = wider * share, taller * share, turned * share
            for row in range(first, last + 1):
                at = start + (row - first) * stride
                x, y = load(fields, at), load(fields, at + plane)
                inside = real & _within(x, y, limits)
                store(covered, row * covered.shape[1] + vector * LANES, select(inside, splat(1), 0))
                if bits(inside):
                    if not steady:
                        kind, across, down, shear, short = _footprints(fields, at, inside)
                    left, right = select(inside, vmin(x, left), left), select(inside, vmax(x, right), right)
                    top, bottom = select(inside, vmin(y, top), top), select(inside, vmax(y, bottom), bottom)
                    shortest = select(inside, vmin(short, shortest), shortest)
                    if whole:
                        x, y = select(inside, x, 0), select(inside, y, 0)
                        fractions = (x != to_float(to_int(x))) | (y != to_float(to_int(y)))
                        whole = kind == _PLAIN and not bits(fractions)
                    if kind != _PLAIN:
                        widest, tallest = vmax(across, widest), vmax(down, tallest)
                        store(fields, at + 2 * plane, vmax(across, 1.0))
                        store(fields, at + 3 * plane, vmax(down, 1.0))
                    if kind == _SHEARED:
                        lean = vmax(2 * abs(shear) * down, lean)
                        store(fields, at + 4 * plane, shear)
                kinds[np.uintp(row), np.uintp(vector)] = kind if bits(inside) else _OUTSIDE
                across, down, shear = across + wider, down + taller, shear + turned
    bounds = (min_lanes(left), min_lanes(top), max_lanes(right), max_lanes(bottom))
    largest = (max_lanes(widest), max_lanes(tallest), max_lanes(lean))
    return bounds, math.sqrt(min_lanes(shortest)), largest, whole


@kernel(inline=True)
def _keys(offset: Vector) -> Vector:
    d = vmin(abs(offset), 2.0)
    return select(d < 1, (d * 1.5 - 2.5) * d * d + 1, ((2.5 - d * 0.5) * d - 4) * d + 2)


@kernel(inline=True)
def _weights(position: Vector, size: Vector, weights: np.ndarray) -> tuple[Vector, int, Vector]:
    """Along one axis: the first pixel under the kernel, how many the widest lane needs, and their sum."""
    start = to_int(position - size - size) + 1
    if not bits(size > 1):
        t = position - to_float(start + 1)
        s = 1 - t
        bend = t * s * -0.5
        first, last = bend * s, bend * t
        store(weights, 0, first)
        store(weights, LANES, s + last - 2 * first)
        store(weights, 2 * LANES, t + first - 2 * last)
        store(weights, 3 * LANES, last)
        return start, 4, splat(1.0)
    step = 1 / size
    offset, total, count = (to_float(start) - position) * step, splat(0.0), 4
    for tap in range(4):
        weight = _keys(offset)
        store(weights, tap * LANES, weight)
        offset, total = offset + step, total + weight
    while bits(offset < 1.999):
        weight = _keys(offset)
        store(weights, count * LANES, weight)
        offset, total, count = offset + step, total + weight, count + 1
    return start, count, total


@kernel
def _interpolate(
    window: np.ndarray,
    fields: np.ndarray,
    kinds: np.ndarray,
    box: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """`box` holds the place of the window's first pixel, then the bounds to which positions are clamped."""
    channels, height, width = values.shape
    stride, field = window.shape[1] * channels, fields.shape[1] * fields.shape[2]
    sideways, downward = local((_TAPS, LANES), np.float32), local((_TAPS, LANES), np.float32)
    for row in range(height):
        for vector, kind in enumerate(kinds[row]):
            if kind == _OUTSIDE:
                continue
            at, target = (row + 1) * fields.shape[2] + (vector + 1) * LANES, row * width + vector * LANES
            x = vmin(vmax(load(fields, at), box[2]), box[4]) - box[0]
            y = vmin(vmax(load(fields, at + field), box[3]), box[5]) - box[1]
            across = down = splat(1.0)
            if kind != _PLAIN:
                across, down = load(fields, at + 2 * field), load(fields, at + 3 * field)
            top, rows, tall = _weights(y, down, downward)
            # Under shear, each row has horizontal weights of its own.
            first, band, centre = 0, 1 if kind == _SHEARED else rows, x
            while first < rows:
                if kind == _SHEARED:
                    centre = x + load(fields, at + 4 * field) * vmin(to_float(top + first) - y, 2 * down)
                left, taps, wide = _weights(centre, across, sideways)
                store(offsets, 0, (top + first) * stride + left * channels)
                start, end, weighing = 0, taps * channels, (downward, first * LANES, band)
                while end - start > NARROW and LANES > NARROW:
                    sum_columns(LANES, (window, start, offsets, stride), weighing, (columns, start * LANES))
                    start += LANES
                while start < end:
                    sum_columns(NARROW, (window, start, offsets, stride), weighing, (columns, start * LANES))
                    start += NARROW
                share, start, slot = 1 / (wide * tall), 0, target
                while slot < values.size:  # each channel
                    value, tap, column = splat(0.0), 0, start
                    while column < end:
                        value += load(columns, column * LANES) * load(sideways, tap)
                        tap, column = tap + LANES, column + channels
                    store(values, slot, value * share + load(values, slot) if first else value * share)
                    start, slot = start + 1, slot + height * width
                first += band
