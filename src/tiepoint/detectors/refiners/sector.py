"""SURF's orientation (Bay, Tuytelaars and Van Gool, 2006).

Haar wavelets 4s wide give a gradient at every s within 6s of the keypoint, under a Gaussian of 2.5s. The
gradients within a sector of 60° are added up, and the longest such sum is the direction.
"""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.vector import LANES, Vector, select, splat, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.sampler import Grid, map_kernel
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Refiner

UNIT = 1 / 1.45  # SURF's s, in keypoint σ
SIDE = 15
GRID = Grid.square(SIDE, UNIT * SIDE / 2, blur=UNIT)  # each sample stands for a quarter of a wavelet
SECTORS = 72  # positions of the sliding sector

_radii = np.hypot(*GRID.points.T) / UNIT
PLACES = np.flatnonzero(_radii < 6.01)
COUNT = len(PLACES)
WEIGHTS = np.exp(-0.5 * (_radii[PLACES] / 2.5) ** 2).astype(np.float32)
AXES = np.exp(2j * np.pi * np.arange(SECTORS // 2) / SECTORS).astype(np.complex64).view(np.float32)
_COSINE = float(np.cos(np.pi / 6))


@dataclass(frozen=True, kw_only=True)
class Sector(Refiner):
    """Rotates each frame towards the longest sum of like gradients. The wavelets follow the frame."""

    name = "sector"
    orients = True

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        tables = PLACES, WEIGHTS, AXES
        rotations = map_kernel(space.pyramid, keypoints, GRID, 4, np.float32, _find_rotations, *tables)
        return replace(keypoints, frames=keypoints.frames @ rotations.reshape(-1, 2, 2))


@kernel(inline=True)
def haar(patch: np.ndarray, first: int, right: int, down: int) -> tuple[Vector, Vector]:
    """Both wavelets, from their top left quarter and the numbers of samples to the other three."""
    falling = load(patch, (first + right + down) * LANES) - load(patch, first * LANES)
    rising = load(patch, (first + right) * LANES) - load(patch, (first + down) * LANES)
    return falling + rising, falling - rising


@kernel
def _find_rotations(
    patches: np.ndarray, places: np.ndarray, weights: np.ndarray, axes: np.ndarray, rotations: np.ndarray
) -> None:
    """Fills `rotations` with rotation matrices, row by row."""
    gradients = local((COUNT, 3, LANES), np.float32)
    for block in range(len(patches)):
        for i in range(COUNT):
            x, y = haar(patches[block], places[i] - SIDE - 1, 2, 2 * SIDE)
            x, y = x * weights[i], y * weights[i]
            for k, value in enumerate((x, y, vsqrt(x * x + y * y) * _COSINE)):
                store(gradients, (3 * i + k) * LANES, value)
        best_x, best_y = splat(1e-6), splat(0.0)  # a flat patch keeps its frame
        for axis in range(0, len(axes), 2):  # each serves two opposite sectors
            cos, sin = item(axes, axis), item(axes, axis + 1)
            ahead_x = ahead_y = behind_x = behind_y = splat(0.0)
            for at in range(0, 3 * COUNT * LANES, 3 * LANES):
                x, y = load(gradients, at), load(gradients, at + LANES)
                limit = load(gradients, at + 2 * LANES)
                along = x * cos + y * sin
                ahead, behind = along > limit, along < -limit
                ahead_x, ahead_y = select(ahead, ahead_x + x, ahead_x), select(ahead, ahead_y + y, ahead_y)
                behind_x = select(behind, behind_x + x, behind_x)
                behind_y = select(behind, behind_y + y, behind_y)
            for sum_x, sum_y in ((ahead_x, ahead_y), (behind_x, behind_y)):
                longer = sum_x * sum_x + sum_y * sum_y > best_x * best_x + best_y * best_y
                best_x, best_y = select(longer, sum_x, best_x), select(longer, sum_y, best_y)
        length = vsqrt(best_x * best_x + best_y * best_y)
        for row, part in enumerate((best_x, -best_y, best_y, best_x)):
            store(rotations[block], row * LANES, part / length)
