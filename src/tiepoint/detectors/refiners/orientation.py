"""Dominant gradient directions (Lowe 2004).

Lowe bins the directions and smooths the histogram. The same smoothed density is computed here from its
Fourier series, which has no bins to bias it and needs neither an arctangent nor scattered writes.
"""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.vector import LANES, select, splat, vmax, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.sampler import Grid, map_kernel
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Refiner, number

SIDE = 13
WINDOW = 1.75  # σ of the Gaussian weight, in keypoint σ
GRID = Grid.square(SIDE, 3.25 * WINDOW, blur=1.0)
HARMONICS = 8  # the smoothing leaves 2% of the last one
SMOOTHING = 0.35  # σ of the density's kernel, in radians
DIRECTIONS = 36  # at which the density is searched for peaks

_radii = np.hypot(*GRID.points.T) / WINDOW
WEIGHTS = np.where(_radii < 2.9, np.exp(-0.5 * _radii**2), 0).astype(np.float32)
_orders = np.arange(1, HARMONICS + 1)
_waves = np.exp(2j * np.pi * np.outer(np.arange(-1, DIRECTIONS + 1) / DIRECTIONS, _orders))
# (DIRECTIONS + 2, 2 · HARMONICS): the density from the series, with one direction repeated at each end.
SYNTHESIS = (2 * _waves * np.exp(-0.5 * (SMOOTHING * _orders) ** 2)).astype(np.complex64).view(np.float32)


@dataclass(frozen=True, kw_only=True)
class Orientation(Refiner):
    """Rotates each frame towards its strongest gradient direction.

    Attributes:
        second: a second peak this high, relative to the first, gives a second keypoint. 1 gives none.
    """

    name = "orientation"
    orients = True
    second: float = number(0.8, 0, 1)

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        """The keypoints in their order, each once or twice."""
        peaks = map_kernel(space.pyramid, keypoints, GRID, 4, np.float32, _find_peaks, WEIGHTS, SYNTHESIS)
        wanted = np.ones((len(peaks), 2), bool)
        wanted[:, 1] = peaks[:, 3] > self.second * peaks[:, 2]
        picks = np.flatnonzero(wanted)
        chosen, angles = keypoints[picks >> 1], peaks.take(2 * picks - (picks & 1))
        (u, v), cos, sin = np.ascontiguousarray(chosen.frames.T), np.cos(angles), np.sin(angles)
        return replace(chosen, frames=np.array([u * cos + v * sin, v * cos - u * sin]).T)


@kernel
def _find_peaks(patches: np.ndarray, weights: np.ndarray, synthesis: np.ndarray, peaks: np.ndarray) -> None:
    """Fills `peaks` with the angles of the two highest peaks, then their heights."""
    series = local((HARMONICS, 2, LANES), np.float32)
    for block in range(len(patches)):
        patch, mass = patches[block], splat(0.0)
        for k in range(2 * HARMONICS):
            store(series, k * LANES, mass)
        for i in range(SIDE + 1, SIDE * (SIDE - 1) - 1):
            weight = item(weights, i)
            if weight == 0:
                continue
            gx = load(patch, (i + 1) * LANES) - load(patch, (i - 1) * LANES)
            gy = load(patch, (i + SIDE) * LANES) - load(patch, (i - SIDE) * LANES)
            length = vsqrt(gx * gx + gy * gy)
            twice_cos = (gx + gx) / vmax(length, 1e-12)
            # Chebyshev's recurrence gives the cosine and sine of each multiple of the angle.
            cos_before, sin_before, cos, sin = length * weight, splat(0.0), gx * weight, gy * weight
            mass += cos_before
            for k in range(0, 2 * HARMONICS * LANES, 2 * LANES):
                store(series, k, load(series, k) + cos)
                store(series, k + LANES, load(series, k + LANES) + sin)
                cos_before, cos = cos, twice_cos * cos - cos_before
                sin_before, sin = sin, twice_cos * sin - sin_before

        before = middle = best = second = best_angle = second_angle = splat(0.0)
        for direction in range(len(synthesis)):
            after = mass
            for k in range(2 * HARMONICS):
                after += load(series, k * LANES) * synthesis[direction, k]
            if direction >= 2:
                offset = (before - after) * 0.5 / (before + after - middle - middle)
                height = select(
                    (middle > before) & (middle >= after), middle + (after - before) * offset * 0.25, 0
                )
                angle = (offset + (direction - 2)) * (2 * np.pi / DIRECTIONS)
                first, placed = height > best, height > second
                second_angle = select(first, best_angle, select(placed, angle, second_angle))
                second = select(first, best, vmax(height, second))
                best_angle, best = select(first, angle, best_angle), vmax(height, best)
            before, middle = middle, after
        for row, value in enumerate((best_angle, second_angle, best, second)):
            store(peaks[block], row * LANES, value)
