"""Laplacian of Gaussian (Lindeberg, "Feature detection with automatic scale selection", 1998).

Keypoints are the extrema over position and scale of σ² (Lxx + Lyy).
"""

from tiepoint.detectors.blocks.blobs import Blobs


class Log(Blobs):
    """Blobs of either polarity, from σ = 1 pixel up. A disc of radius r has the scale r / √2.

    The Laplacian is a 3×3 difference of each Gaussian level. Lowe's test drops the extrema on edges.
    """

    name = "log"
    determinant = False
