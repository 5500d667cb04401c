"""Determinant of the Hessian (Beaudet, "Rotationally invariant image operators", 1978).

Keypoints are the maxima of σ⁴ (Lxx Lyy − Lxy²) over position and, after Lindeberg (1998), over scale.
"""

from tiepoint.detectors.blocks.blobs import Blobs


class Hessian(Blobs):
    """Blobs of either polarity, from σ = 1 pixel up, with less response to edges than the Laplacian has.

    Saddles, where the determinant is negative, do not count. Scores come from its square root.
    """

    name = "hessian"
    determinant = True
