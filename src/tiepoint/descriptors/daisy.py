"""DAISY (Tola, Lepetit and Fua, "An efficient dense descriptor applied to wide-baseline stereo", TPAMI 2010).

Eight rectified directional derivatives are blurred, more for outer rings, and read at a centre and on three
rings of eight. The paper blurs whole images once, to describe every pixel at one scale. Here each petal is a
Gaussian sum over the keypoint's patch, so the descriptor follows the frame's scale, angle and shape.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.gradients import rectified_derivatives
from tiepoint.descriptors.blocks.pooling import Pooling
from tiepoint.descriptors.blocks.regions import gaussians, ring_centres
from tiepoint.descriptors.blocks.rows import RADII, TOP, byte_rows, normalised, rimmed_grid
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor, choice, number

_SIDE, _DIRECTIONS = 26, 8
_OUTER = 0.7  # the last ring's share of the patch
_SPREAD = 0.33  # a petal's σ for each unit of its ring's radius
_CLIP = 0.1


@dataclass(frozen=True, kw_only=True)
class Daisy(Descriptor):
    """200 bytes: eight directions in each of 25 petals.

    Attributes:
        radius: of the outer ring, in σ.
        normalise: "whole" clips and normalises the vector as SIFT does, which matches keypoints better.
            "petals" gives each petal length 1, as the paper does, so that an occluded one spoils no other.
    """

    family = "daisy"
    ratio = 0.85
    radius: float = number(9.0, *RADII)
    normalise: str = choice("whole", ("petals", "whole"))

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, 200) uint8: the centre, then the rings from within."""
        grids, pooling = [rimmed_grid(_SIDE, self.radius / _OUTER)], _pooling()
        clip, part, gain = (_CLIP, None, None) if self.normalise == "whole" else (1.0, _DIRECTIONS, TOP)

        def petals(patches: np.ndarray) -> np.ndarray:
            return normalised(pooling(patches), clip=clip, part=part)

        return byte_rows(space, keypoints, grids, petals, pooling.width, gain=gain)


@functools.cache
def _pooling() -> Pooling:
    centres = ring_centres(_OUTER * np.arange(1, 4) / 3, [8, 8, 8])
    sigmas = _SPREAD * np.maximum(abs(centres), _OUTER / 3)
    return Pooling(rectified_derivatives(_DIRECTIONS), gaussians(_SIDE, centres, sigmas))
