"""Affine adaptation (Lindeberg and Gårding 1997; Baumberg, "Reliable feature matching across widely
separated views", 2000).

The second moments M of the gradient are measured in a keypoint's frame U, and U becomes U M^(−½), until M is
round. Two views of a plane then have frames that differ only by a rotation.
"""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, splat, vmax, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.sampler import Grid, map_kernel
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Refiner, integer, number

SIDE = 11
STEP = 1.0  # between samples, in keypoint σ
WINDOW = 2.0  # σ of the Gaussian weight, in the same unit
_BLUR = 0.35 * STEP  # sharp, since the sampler's blur is only roughly round
GRID = Grid.square(SIDE, STEP * SIDE / 2, _BLUR)
_radii = np.hypot(*GRID.points.T)
WEIGHTS = (np.exp(-0.5 * (_radii / WINDOW) ** 2) * (_radii < STEP * (SIDE // 2 - 0.5))).astype(np.float32)
_FLAT = 1e-6  # moments that the pyramid's rounding could give


@dataclass(frozen=True, kw_only=True)
class AffineShape(Refiner):
    """Stretches each frame to undo the tilt of the surface. It keeps the frame's area and its vertical.

    Each round samples the image afresh. Unlike Mikolajczyk and Schmid's form, it leaves position and scale
    as the detector found them, and keeps a shape that is still changing after the last round.

    Attributes:
        rounds: the most that a keypoint gets.
        roundness: a shape is final when the eigenvalues of M have this ratio.
        elongation: the largest ratio of an ellipse's axes. A shape that would pass it, as on an edge, stays
            as it was.
        drop: leave such keypoints out, as the paper does. More of the rest then match, but a huge image may
            give fewer than `max_features`.
    """

    name = "affine-shape"
    rounds: int = integer(6, 1, 100)
    roundness: float = number(0.8, 0, 1)
    elongation: float = number(6.0, 1, 100)
    drop: bool = False

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        """The keypoints in their order, as ellipses."""
        shapes = np.tile(np.eye(2, dtype=np.float32), (len(keypoints), 1, 1))
        rows, sound = np.arange(len(keypoints)), np.ones(len(keypoints), bool)
        # With a determinant of 1 and axes in the ratio e, a shape's squares sum to e + 1 / e.
        limit = self.elongation + 1 / self.elongation
        for _ in range(self.rounds):
            if not len(rows):
                break
            part, shape = keypoints[rows], shapes.take(rows, axis=0)
            part = replace(part, frames=part.frames @ shape)
            found = map_kernel(space.pyramid, part, GRID, 5, np.float32, _measure, WEIGHTS)
            shape = shape @ found[:, :4].reshape(-1, 2, 2)
            sound[rows] = fits = np.einsum("nij,nij->n", shape, shape) <= limit
            shapes[rows[fits]] = shape.compress(fits, axis=0)
            rows = rows[fits & (found[:, 4] < self.roundness)]
        shaped = replace(keypoints, frames=keypoints.frames @ _keeping_the_vertical(shapes))
        return shaped[sound] if self.drop else shaped


def _keeping_the_vertical(shapes: np.ndarray) -> np.ndarray:
    """The lower triangular matrices with the same ellipses, given determinants of 1."""
    a, b, c, d = shapes.reshape(-1, 4).T
    width = np.hypot(a, b)
    return np.stack([width, 0 * a, (a * c + b * d) / width, 1 / width], 1).reshape(-1, 2, 2)


@kernel
def _measure(patches: np.ndarray, weights: np.ndarray, steps: np.ndarray) -> None:
    """Fills `steps` with M^(−½) at a determinant of 1, row by row, then the ratio of M's eigenvalues."""
    down = SIDE * LANES
    for block in range(len(patches)):
        patch, xx, xy, yy = patches[block], splat(0.0), splat(0.0), splat(0.0)
        for i in range(SIDE + 1, SIDE * (SIDE - 1) - 1):
            weight, at = item(weights, i), i * LANES
            if weight == 0:
                continue
            falling = load(patch, at + down + LANES) - load(patch, at - down - LANES)
            rising = load(patch, at - down + LANES) - load(patch, at + down - LANES)
            gx = (load(patch, at + LANES) - load(patch, at - LANES)) * 4 + (falling + rising)
            gy = (load(patch, at + down) - load(patch, at - down)) * 4 + (falling - rising)
            xx, xy, yy = xx + gx * weight * gx, xy + gx * weight * gy, yy + gy * weight * gy
        trace = xx + yy + 2 * _FLAT
        xx, xy, yy = (xx + _FLAT) / trace, xy / trace, (yy + _FLAT) / trace
        root = vsqrt(vmax(xx * yy - xy * xy, 1e-6))
        # The square root of a 2×2 matrix A is a multiple of A + √det A · I.
        gain = 1 / vsqrt(root * (1 + 2 * root))
        gap = vsqrt((xx - yy) * (xx - yy) + xy * xy * 4)
        step = (yy + root) * gain, -xy * gain, -xy * gain, (xx + root) * gain, (1 - gap) / (1 + gap)
        for row, value in enumerate(step):
            store(steps[block], row * LANES, value)
