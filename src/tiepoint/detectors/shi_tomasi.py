"""Shi and Tomasi's corners ("Good features to track", 1994).

Corners are the peaks of the smaller eigenvalue of the gradient's second moments, which says how well a
small window can be located in its worst direction.
"""

from dataclasses import dataclass

from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.corners import Corners
from tiepoint.imaging.scale_space import ScaleSpace


@dataclass(frozen=True, kw_only=True)
class ShiTomasi(Corners):
    """Corners of one scale, for views that differ little in size.

    The window is Gaussian, not square, and peaks are located between the pixels. Scores are the
    eigenvalue's square root. Selection spreads the corners, in place of a least distance between them.
    """

    name = "shi-tomasi"

    def detect(self, space: ScaleSpace) -> Keypoints:
        """Every corner, with a round, upright frame."""
        return self._detect(space, None)
