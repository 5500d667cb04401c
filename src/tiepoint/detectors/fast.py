"""FAST (Rosten and Drummond, "Machine learning for high-speed corner detection", ECCV 2006).

A corner has nine contiguous pixels, of the sixteen on a ring around it, that are all brighter or all darker
than it by more than a threshold. Its score is the largest threshold that it passes.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.segment_test import CONTRAST, RADIUS, THRESHOLDS, find_corners
from tiepoint.detectors.refiners.moments import Centroid
from tiepoint.imaging.binary.byte_pyramid import byte_image
from tiepoint.imaging.binary.receptive_fields import PIXEL
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Detector, integer


@dataclass(frozen=True, kw_only=True)
class Fast(Detector):
    """Corners on whole pixels, at the single scale σ = 2.

    On an 8-bit image that spans half of its range, positions and scores equal OpenCV's. Any other image is
    first stretched from 0 to 255. The paper gives no angle; ours is ORB's intensity centroid.

    Attributes:
        threshold: the contrast that a corner must exceed, in grey levels.
        upright: give every frame the angle 0, as the paper does.
    """

    name = "fast"
    steps = (Centroid(),)
    threshold: int = integer(10, *THRESHOLDS)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        """Every corner that beats its eight neighbours, row by row."""
        return find_corners(byte_image(space), [0], int(self.threshold), RADIUS, _finish, between=False)


@kernel
def _finish(_pixels: np.ndarray, _table: np.ndarray, _level: int, corners: np.ndarray) -> int:
    for i in range(len(corners)):
        corners[i, 2], corners[i, 3] = 1 / PIXEL, corners[i, CONTRAST] - 1
    return len(corners)
