"""Shi and Tomasi's corners ("Good features to track", 1994).

Corners are the peaks of the smaller eigenvalue of the gradient's second moments, which says how well a
small window can be located in its worst direction.
"""

from tiepoint.detectors.blocks.corners import Corners


class ShiTomasi(Corners):
    """Corners of one scale, for views that differ little in size.

    The window is Gaussian, not square, and peaks are located between the pixels. Scores are the
    eigenvalue's square root. Selection spreads the corners, in place of a least distance between them.
    """

    name = "shi-tomasi"
