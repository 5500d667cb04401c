"""Corners from the second moments of the gradient: M = g(σᵢ) ∗ ∇L ∇Lᵀ, with L the image blurred to σ_d.

Both of M's eigenvalues are large only where the image changes in every direction. M is scaled so that a
square corner of contrast c gives eigenvalues near c², whatever the scale.
"""

import functools
import math

import numpy as np

from tiepoint.compute.buffers import round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, Vector, slide, splat, vsqrt
from tiepoint.detectors.blocks.peaks import find_peaks
from tiepoint.imaging.blur import ROWS_AT_ONCE, blur_rows, gaussian_taps
from tiepoint.imaging.scale_space import OctaveTile

STENCIL = 1 / 3  # the variance of the blur that the derivative's own 3×3 stencil adds
FAINTEST = 1e-4  # fainter corners are rounding errors
_GAIN = 5 / 12  # the stencil gives 12 times the derivative
_BAND = 32  # rows whose products are at hand together

_taps = functools.lru_cache(64)(gaussian_taps)


def margin_for(window: float) -> int:
    """The margin that `find_corners` reads around a tile."""
    return len(_taps(window)) + 1


def find_corners(
    tile: OctaveTile, level: int, blur: float, window: float, alpha: float | None, contrast: float
) -> np.ndarray:
    """(3, N) float32: x and y in pixels of the tile's octave, and the contrast of each corner.

    Args:
        level, blur: the level to differentiate, and its σ in the octave's pixels.
        window: σᵢ, in the same unit.
        alpha: find the peaks of det M − α tr² M; with `None`, those of the smaller eigenvalue.
    """
    image, box = tile.levels[level], (tile.inset, tile.width, tile.height)
    measure = alpha is None, float(alpha or 0)
    response, gain = scratch("response", image.shape, np.float32), _GAIN * math.sqrt(blur**2 + STENCIL)
    if window == 1:
        carried = scratch("moments", (len(image), 3, LANES), np.float32)
        _respond_narrowly(image, box, measure, carried, response)
        gain /= 16  # the binomial weights along both axes sum to its square
    else:
        taps = _taps(window)
        pad, rows = LANES + round_up(len(taps), LANES), 3 * (_BAND + 2 * len(taps) + ROWS_AT_ONCE)
        work = scratch("moments", (rows + 5, (2 * pad + round_up(tile.width, LANES)) | LANES), np.float32)
        _respond(image, box, measure, taps, pad, work[:rows], work[rows:], response)
    found = find_peaks(tile, response, (max(contrast, FAINTEST) / gain) ** (2 if alpha is None else 4))
    found[2] = gain * np.sqrt(found[2] if alpha is None else np.sqrt(found[2]))
    return found


@kernel(inline=True)
def _cornerness(xx: Vector, xy: Vector, yy: Vector, measure: tuple[bool, float]) -> Vector:
    (smaller, alpha), trace = measure, xx + yy
    if smaller:
        return (trace - vsqrt((xx - yy) * (xx - yy) + xy * xy * 4)) * 0.5
    return xx * yy - xy * xy - trace * trace * alpha


@kernel(inline=True)
def _along(image: np.ndarray, at: int) -> tuple[Vector, Vector]:
    """The difference and the sum of three pixels of a row."""
    left, right = load(image, at - 1), load(image, at + 1)
    return right - left, load(image, at) * 4 + (left + right)


@kernel(inline=True)
def _products(above: Vector, level: Vector, below: Vector) -> tuple[Vector, Vector, Vector]:
    """Gradient products from `_along` three rows. Weights of 1, 4 and 1 across favour no direction."""
    gx, gy = level[0] * 4 + (above[0] + below[0]), below[1] - above[1]
    return gx * gx, gx * gy, gy * gy


@kernel(inline=True)
def _binomial(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector) -> Vector:
    return (a + e) + (b + d) * 4 + c * 6


@kernel(inline=True)
def _sideways(carried: np.ndarray, at: int, x: Vector) -> Vector:
    """The binomial sum of each lane and the four before it. `carried` keeps the last call's lanes."""
    before = load(carried, at)
    store(carried, at, x)
    return _binomial(slide(before, x, 4), slide(before, x, 3), slide(before, x, 2), slide(before, x, 1), x)


@kernel
def _respond_narrowly(
    image: np.ndarray,
    box: tuple[int, int, int],
    measure: tuple[bool, float],
    carried: np.ndarray,
    response: np.ndarray,
) -> None:
    """The response for σᵢ = 1, whose five binomial weights let a walk down a strip stay in registers."""
    (inset, width, height), stride, zero = box, image.shape[1], splat(0.0)
    for x in range(inset - LANES, inset + width + 1, LANES):
        above = level = zero, zero
        a = b = c = d = zero, zero, zero
        for y in range(inset - 4, inset + height + 4):
            below = _along(image, y * stride + x + 2)
            e, at = _products(above, level, below), 3 * y * LANES
            xx = _sideways(carried, at, _binomial(a[0], b[0], c[0], d[0], e[0]))
            xy = _sideways(carried, at + LANES, _binomial(a[1], b[1], c[1], d[1], e[1]))
            yy = _sideways(carried, at + 2 * LANES, _binomial(a[2], b[2], c[2], d[2], e[2]))
            store(response, (y - 3) * stride + x, _cornerness(xx, xy, yy, measure))
            above, level, a, b, c, d = level, below, b, c, d, e


@kernel
def _respond(
    image: np.ndarray,
    box: tuple[int, int, int],
    measure: tuple[bool, float],
    taps: np.ndarray,
    pad: int,
    work: np.ndarray,
    lines: np.ndarray,
    response: np.ndarray,
) -> None:
    """Each third of `work` holds a band of one product from column `pad` on, then a few rows of its blur."""
    (inset, width, height), stride, pitch = box, image.shape[1], work.shape[1]
    radius, third = len(taps) - 1, len(work) // 3 * pitch
    blurred = third - ROWS_AT_ONCE * pitch
    for top in range(inset - 1, inset + height + 1, _BAND):
        rows = min(_BAND, inset + height + 1 - top)
        for y in range(rows + 2 * radius):
            for x in range(LANES - pad, width + radius + 1, LANES):
                at = (top + y - radius) * stride + inset + x
                products = _products(
                    _along(image, at - stride), _along(image, at), _along(image, at + stride)
                )
                for k, product in enumerate(products):
                    store(work, k * third + y * pitch + pad + x, product)
        for y in range(0, rows, ROWS_AT_ONCE):
            for at in range(0, 3 * third, third):
                source = at + (y + radius) * pitch
                blur_rows(work, source, at + blurred, pitch, pad - 1, pad + width + 1, taps, radius, lines)
            for row in range(ROWS_AT_ONCE):
                for x in range(-LANES, width + 1, LANES):
                    at = blurred + row * pitch + pad + x
                    xx, xy, yy = load(work, at), load(work, at + third), load(work, at + 2 * third)
                    store(response, (top + y + row) * stride + inset + x, _cornerness(xx, xy, yy, measure))
