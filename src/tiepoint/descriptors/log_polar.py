"""Log-polar patches (Viksten and Moe, "Local single-patch features for pose estimation using the log-polar
transform", IbPRIA 2005).

Gradients are read on rings whose radii grow by a fixed ratio, outwards and along the ring, so that scaling
and rotating the image only shift the patch. Each ring is blurred to suit its spacing. The ordinary matcher
compares rows as they are, trusting the frames; `scale_and_rotation` finds the shift by correlation. Gradients
are shortened to their square roots, so that one strong edge does not decide.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import aligned
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.rows import MIDDLE, RADII, byte_rows, normalised
from tiepoint.imaging.sampler import Grid
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor, number

RINGS, ANGLES = 10, 24
STEP = 2 * math.pi / ANGLES  # in angle and in the logarithm of the radius, so that cells are square
WIDTH = 2 * RINGS * ANGLES
_BLUR = 0.8  # of a ring's spacing
_GAIN = 20 * math.sqrt(WIDTH)


@dataclass(frozen=True, kw_only=True)
class LogPolar(Descriptor):
    """480 bytes around 64: on 10 rings from within, at 24 angles, the gradient outwards and along the ring.

    Attributes:
        radius: of the outer edge, in σ.
    """

    family = "log-polar"
    ratio = 0.9
    radius: float = number(18.0, *RADII)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        grids = rings(float(self.radius))
        return byte_rows(space, keypoints, grids, _gradients, WIDTH, gain=_GAIN, offset=MIDDLE)


@functools.lru_cache(8)
def rings(radius: float) -> list[Grid]:
    """The circles between which the gradients lie."""
    angles = STEP * np.arange(ANGLES)
    circle = np.c_[np.cos(angles), np.sin(angles)].astype(np.float32)
    return [
        Grid(circle * r, _BLUR * STEP * r) for r in (radius * np.exp(STEP * np.arange(-RINGS, 1))).tolist()
    ]


def _gradients(patches: np.ndarray) -> np.ndarray:
    vectors = aligned((len(patches), WIDTH, LANES), np.float32)
    _differences(patches, vectors)
    return normalised(vectors)


@kernel
def _differences(patches: np.ndarray, vectors: np.ndarray) -> None:
    for block in range(len(patches)):
        patch, vector = patches[block], vectors[block]
        for cell in range(RINGS * ANGLES):
            beside = cell + 1 if (cell + 1) % ANGLES else cell + 1 - ANGLES
            rising = load(patch, (beside + ANGLES) * LANES) - load(patch, cell * LANES)
            falling = load(patch, (cell + ANGLES) * LANES) - load(patch, beside * LANES)
            outwards, along = rising + falling, rising - falling
            gain = 1 / vsqrt(vsqrt(outwards * outwards + along * along + 1e-12))
            store(vector, 2 * cell * LANES, outwards * gain)
            store(vector, (2 * cell + 1) * LANES, along * gain)
