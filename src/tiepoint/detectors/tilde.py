"""TILDE (Verdie, Yi, Fua and Lepetit, "TILDE: a temporally invariant learned detector", 2015).

Keypoints are the peaks of a regressor that was taught to answer alike in any light. It has one scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from tiepoint.detectors.blocks.score_maps import PeakDetector, score_map
from tiepoint.formats.access import PathLike
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.tiling import colours

_BLUR = 1.2  # of the scores, whose creases would otherwise split and shift peaks


@dataclass(frozen=True, kw_only=True)
class Tilde(PeakDetector):
    """Points that last through changes of light and weather. It reads colour, and takes grey images too.

    Attributes:
        weights: "tilde", or a file from `tiepoint train`.
        levels: the most sizes of the image to search, √2 apart. The paper has one; more withstand scaling.
    """

    border = 5
    weights: PathLike = "tilde"

    def _input(self, space: PreparedImage) -> np.ndarray:
        if space.image.bands > 1:
            return colours(space.image)
        # A tile of a huge image is grey, and its intensities are on the scale of the whole.
        return np.broadcast_to(space.grey, (3, *space.grey.shape))

    def _scores(self, level: np.ndarray) -> np.ndarray:
        return gaussian_filter(score_map(self.model.network, level), _BLUR)
