"""Geometric blur (Berg and Malik, CVPR 2001; as a descriptor, Berg, Berg and Malik, CVPR 2005).

A change of view moves a point in proportion to its distance from the keypoint, so it is blurred in that
proportion: σ = α·r + β. The derivatives along three axes are split into their positive and negative parts,
blurred so, and read at 38 points. Rows have one length, so distance measures their normalised correlation.
Each point has its exact blur, where the paper picks from a few blurred copies.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.gradients import rectified_derivatives
from tiepoint.descriptors.blocks.pooling import Pooling
from tiepoint.descriptors.blocks.regions import gaussians, ring_centres
from tiepoint.descriptors.blocks.rows import RADII, byte_rows, normalised, rimmed_grid
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor, number

_SIDE = 26
_OUTER = 0.75  # the last ring's share of the patch
_RINGS, _POINTS = (0.2, 0.42, 0.68, 1.0), (6, 9, 10, 12)


@dataclass(frozen=True, kw_only=True)
class GeometricBlur(Descriptor):
    """228 bytes: six channels at 38 points.

    Attributes:
        radius: of the outer ring, in σ.
        alpha, beta: the blur is `alpha` times the distance from the keypoint, plus `beta` σ.
    """

    family = "geometric-blur"
    ratio = 0.85
    radius: float = number(9.0, *RADII)
    alpha: float = number(0.2, 0, 2)
    beta: float = number(0.7, 0.01, 100)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, 228) uint8: the centre, then the rings from within."""
        reach = self.radius / _OUTER
        grids, pooling = [rimmed_grid(_SIDE, reach)], _pooling(self.alpha, self.beta / reach)
        return byte_rows(space, keypoints, grids, lambda p: normalised(pooling(p)), pooling.width)


@functools.lru_cache(8)
def _pooling(alpha: float, beta: float) -> Pooling:
    centres = ring_centres(np.multiply(_RINGS, _OUTER), _POINTS)
    return Pooling(rectified_derivatives(6), gaussians(_SIDE, centres, alpha * abs(centres) + beta))
