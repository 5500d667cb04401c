"""BRISK's descriptor (Leutenegger, Chli and Siegwart, "Binary robust invariant scalable keypoints", 2011).

Sixty fields lie on rings, blurred just enough not to alias. Every two that are close give a bit.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.comparisons import Comparisons
from tiepoint.imaging.binary.patterns import BRISK, all_pairs
from tiepoint.imaging.binary.receptive_fields import PIXEL
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor

_pairs, _steps = all_pairs(BRISK)
PATTERN = Comparisons(BRISK, _pairs[np.hypot(*_steps.T) < 9.75 * PIXEL])


@dataclass(frozen=True, kw_only=True)
class BriskDescriptor(Descriptor):
    """512 comparisons of neighbouring fields within 7.65 σ.

    The angle is the frame's. The paper's, from the distant pairs, is the refiner "long-pairs", which the
    detector "brisk" uses.
    """

    name = "brisk"
    metric = "hamming"
    ratio = 0.9

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        return PATTERN.describe(space, keypoints)
