"""Characteristic scales (Mikolajczyk and Schmid, "Indexing based on scale invariant interest points", 2001).

A point that was found on one level is kept if the normalised Laplacian there is stronger than on the levels
above and below. Its scale is the top of the parabola through the three.
"""

from collections.abc import Callable

import numpy as np

from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item
from tiepoint.detectors.blocks.curvature import curvature
from tiepoint.imaging.scale_space import OctaveTile


def select_scales(
    tile: OctaveTile, first: int, find: Callable[[int], np.ndarray], contrast: float
) -> np.ndarray:
    """(N, 4) float32: x, y and σ in pixels of the image, and the contrast that `find` gave.

    Args:
        first: the finest level to search, 1 or 2. The search ends where the next octave's begins.
        find: a level's (3, N) peaks, as `find_peaks` gives them.
        contrast: the weakest Laplacian that counts.
    """
    octave, parts = tile.octave, []
    laplacians = scratch("laplacians", (3, *tile.levels.shape[1:]), np.float32)
    for level in range(first - 1, first + octave.seed + 1):
        curvature(tile, level, laplacians[level % 3], determinant=False)
        if level > first:
            peaks = np.ascontiguousarray(find(level - 1))
            found, corner = np.empty((peaks.shape[1], 4), np.float32), (tile.x, tile.y)
            size = tile.width, tile.height
            count = _select(laplacians, level - 1, peaks, corner, size, tile.inset, float(contrast), found)
            parts.append(found[:count])
    found = np.concatenate(parts)
    found[:, :2] *= octave.step
    found[:, 2] = octave.sigma(found[:, 2])
    return found


@kernel(inline=True)
def _between(before: float, middle: float, after: float, at: float) -> float:
    return middle + 0.5 * at * (after - before + at * (before + after - 2 * middle))


@kernel(inner=True)
def _read(planes: np.ndarray, at: int, x: float, y: float) -> float:
    """The biquadratic around a sample; a bilinear blend would blur, and so favour coarse levels."""
    total, stride = 0.0, planes.shape[2]
    for row, weight in enumerate((0.5 * y * (y - 1), 1 - y * y, 0.5 * y * (y + 1))):
        middle = at + (row - 1) * stride
        total += weight * _between(
            item(planes, middle - 1), item(planes, middle), item(planes, middle + 1), x
        )
    return total


@kernel
def _select(
    laplacians: np.ndarray,
    level: int,
    peaks: np.ndarray,
    corner: tuple[int, int],
    size: tuple[int, int],
    inset: int,
    least: float,
    found: np.ndarray,
) -> int:
    """Lists x, y, level and contrast. Level n's Laplacian is plane n mod 3."""
    count, stride, plane = 0, laplacians.shape[2], laplacians.shape[1] * laplacians.shape[2]
    for i in range(peaks.shape[1]):
        x, y = peaks[0, i] - corner[0], peaks[1, i] - corner[1]
        column, row = min(max(int(x + 0.5), 0), size[0] - 1), min(max(int(y + 0.5), 0), size[1] - 1)
        at, x, y = (inset + row) * stride + inset + column, x - column, y - row
        middle = _read(laplacians, at + level % 3 * plane, x, y)
        sign = 1.0 if middle > 0 else -1.0
        rise = sign * (middle - _read(laplacians, at + (level - 1) % 3 * plane, x, y))
        fall = sign * (middle - _read(laplacians, at + (level + 1) % 3 * plane, x, y))
        found[count, 0], found[count, 1] = peaks[0, i], peaks[1, i]
        found[count, 2], found[count, 3] = level + 0.5 * (rise - fall) / (rise + fall), peaks[2, i]
        count += (rise > 0) & (fall >= 0) & (abs(middle) >= least)
    return count
