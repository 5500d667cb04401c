"""A shift between two images that are too noisy for features, by cross-correlation.

A spot that is barely above the noise has no descriptor worth matching, but a whole field of them correlates.
The peak must stand well clear of every rival, and most cells of a grid must find the same shift on their own.
Those cells are the tie points.
"""

import math

import numpy as np

from tiepoint.core.geometry import Geometry
from tiepoint.geometry.planar import with_matrix
from tiepoint.imaging.grey_reader import GreyReader

_LARGEST = 1024  # the side of the part that is compared
_NOISE, _BACKGROUND = 1.5, 12.0  # σ of the blurs that remove them
_CLEAR = 1.5  # times the highest rival
_PEAK = 12  # pixels around the peak that are no rivals
_GRID, _AGREEING = 3, 6
_SEARCH, _TOLERANCE = 12, 1.0  # pixels, for a cell


def correlate(moving: GreyReader, reference: GreyReader) -> Geometry | None:
    """The translation between two images, if they prove one."""
    shape = np.minimum(moving.shape, reference.shape)
    size = np.minimum(shape, _LARGEST)
    if size.min() < 2 * _GRID * _SEARCH:
        return None
    top, left = (shape - size) // 2
    a, b = (_detail(side[top : top + size[0], left : left + size[1]]) for side in (moving, reference))
    surface = _surface(a, b, size // 2, np.zeros(2, int))
    shift, rivals = _summit(surface), surface.copy()
    y, x = (whole := np.round(shift).astype(int)) + size // 2
    rivals[max(y - _PEAK, 0) : y + _PEAK + 1, max(x - _PEAK, 0) : x + _PEAK + 1] = 0
    if not surface[y, x] > _CLEAR * rivals.max():
        return None

    edges = np.linspace(np.maximum(-whole, 0), size - np.maximum(whole, 0), _GRID + 1).round().astype(int)
    centres, shifts = [], []
    for row, column in np.ndindex(_GRID, _GRID):
        start, stop = edges[[row, column], [0, 1]], edges[[row + 1, column + 1], [0, 1]]
        cells = (image[tuple(map(slice, start + by, stop + by))] for image, by in ((a, 0), (b, whole)))
        centres.append((start + stop - 1) / 2 + (top, left))
        shifts.append(whole + _summit(_surface(next(cells), next(cells), np.full(2, _SEARCH), -whole)))
    agree = np.hypot(*(shifts - shift).T) < _TOLERANCE
    if (count := int(agree.sum())) < _AGREEING:
        return None
    points = np.array(centres)[agree, ::-1]
    chance = math.comb(len(agree), count) * (math.pi * _TOLERANCE**2 / (2 * _SEARCH) ** 2) ** count
    found = Geometry(
        model="translation",
        points_a=points,
        points_b=points + np.array(shifts)[agree, ::-1],
        inliers=agree,
        scene="planar",
        threshold=_TOLERANCE,
        significance=-math.log10(chance * surface.size),
    )
    return with_matrix(found, np.array([[1, 0, shift[1]], [0, 1, shift[0]], [0, 0, 1]]))


def _detail(grey: np.ndarray) -> np.ndarray:
    """Without its background, and zero where there is no data."""
    from scipy import ndimage

    known = ~np.isnan(grey)
    values = np.where(known, grey, 0).astype(np.float64)
    weights = np.maximum(ndimage.gaussian_filter(known * 1.0, _BACKGROUND), 1e-6)
    return (values - ndimage.gaussian_filter(values, _BACKGROUND) / weights) * known


def _surface(a: np.ndarray, b: np.ndarray, reach: np.ndarray, still: np.ndarray) -> np.ndarray:
    """The correlation at each shift up to `reach`. At `still`, a sensor's pixels meet themselves."""
    from scipy import fft, ndimage

    padded = [fft.next_fast_len(int(length), real=True) for length in a.shape + reach + 1]
    sums = fft.irfft2(fft.rfft2(a, padded).conj() * fft.rfft2(b, padded), padded)
    down, across = (np.arange(-k, k + 1) for k in reach)
    overlap = np.outer(a.shape[0] - abs(down), a.shape[1] - abs(across))
    surface = sums[np.ix_(down, across)] / np.maximum(overlap, 1)
    if (abs(still) < reach).all():  # hot pixels would vote for no movement
        y, x = reach + still
        surface[y, x] = (
            surface[y - 1 : y + 2, x].sum() + surface[y, x - 1 : x + 2].sum() - 2 * surface[y, x]
        ) / 4
    return ndimage.gaussian_filter(surface, _NOISE)


def _summit(surface: np.ndarray) -> np.ndarray:
    """The highest place, relative to the centre, by a parabola along each axis."""
    y, x = np.add(np.unravel_index(surface[1:-1, 1:-1].argmax(), surface[1:-1, 1:-1].shape), 1)
    before, here, after = np.array([surface[y - 1 : y + 2, x], surface[y, x - 1 : x + 2]]).T
    offsets = np.clip((after - before) / np.maximum(2 * (2 * here - before - after), 1e-300), -0.5, 0.5)
    return offsets + np.array([y, x]) - np.array(surface.shape) // 2
