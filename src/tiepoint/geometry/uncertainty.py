"""Error bars for planar transforms.

Hartley and Zisserman, "Multiple View Geometry", 2004, section 5.2: the inliers' noise is carried, to first
order, back to the transform's parameters and forward again to any point.
"""

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.core.errors import TiepointError
from tiepoint.core.geometry import PLANAR_MODELS, Geometry
from tiepoint.core.values import checked_array
from tiepoint.geometry.models.catalogue import UNCALIBRATED


def error_bars(found: Geometry, points: ArrayLike) -> np.ndarray:
    """The transfer uncertainty of a planar transform, by first-order error propagation.

    Args:
        found, points: a planar geometry, and (N, 2) points of image a.

    Returns:
        (N, 2) standard deviations, along x and y of image b, of where the matrix puts the points. They take
        the inliers' errors to be independent, so relief and lens distortion come on top.

    Example: `sigma = tp.error_bars(planar, [(0, 0), (639, 479)])`
    """
    if found.matrix is None or found.model not in PLANAR_MODELS or found.rms is None:
        raise TiepointError(f"error bars need a planar transform, not {found.model or 'an empty result'}")
    points = checked_array("points", points, (None, 2), np.float64)
    matrix, generators = found.matrix, UNCALIBRATED[found.model].generators
    tangents = (generators @ matrix.ravel()).reshape(-1, 3, 3)

    def derivatives(at: np.ndarray) -> np.ndarray:
        """(N, 2, parameters)"""
        at = np.c_[at, np.ones(len(at))]
        mapped, moves = at @ matrix.T, np.einsum("kij,nj->nik", tangents, at)
        depth = mapped[:, 2, None, None]
        return (moves[:, :2] - mapped[:, :2, None] / depth * moves[:, 2:]) / depth

    places = np.unique(found.points_a, axis=0)  # a repeated point is one measurement
    design = derivatives(places).reshape(-1, len(tangents))
    variance = found.rms**2 * len(places) / max(len(design) - len(tangents), 1)
    scales = np.linalg.norm(design, axis=0)
    spread = derivatives(points) / scales @ np.linalg.pinv(np.linalg.qr(design / scales, mode="r"))
    return np.sqrt(variance * np.square(spread).sum(2))
