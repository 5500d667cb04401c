"""Error bars for planar transforms.

Hartley and Zisserman, "Multiple View Geometry", 2004, section 5.2: the inliers' noise is carried, to first
order, back to the transform's parameters and forward again to any point.
"""

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.core.errors import TiepointError
from tiepoint.core.geometry import PLANAR_MODELS, Geometry
from tiepoint.core.values import checked_array
from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.models.generators import PLANAR_GENERATORS

CORRELATION = 2.0  # tie points share pixels with their neighbours, so they count for less than their number
_GRID = 17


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
    return np.sqrt(_variances(found, np.unique(found.points_a, axis=0), points))  # a repeat is no measurement


def overlap_error(found: Geometry, sizes: np.ndarray) -> float:
    """The largest standard error, in pixels of image b, anywhere that the two images overlap."""
    assert found.matrix is not None
    steps = np.linspace(0, 1, _GRID)
    grid = transfer(
        np.linalg.inv(found.matrix), np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * sizes[1]
    )
    probes = np.vstack([grid[((grid >= 0) & (grid <= sizes[0])).all(1)], found.points_a])
    return float(np.sqrt(CORRELATION * _variances(found, found.points_a, probes).sum(1).max()))


def jacobian(model: str, matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 2, K): how each point's image moves as each of the model's generators is added to the matrix."""
    rays = np.c_[points, np.ones(len(points))]
    change, depths = (PLANAR_GENERATORS[model] @ rays.T).T, (rays @ matrix[2])[:, None, None]
    return (change[:, :2] - transfer(matrix, points)[..., None] * change[:, 2:]) / depths


def residual_variance(found: Geometry, count: int) -> float:
    """The unbiased variance of one coordinate, if the tie points are so many measurements."""
    return (found.rms or 0) ** 2 * count / max(2 * count - len(PLANAR_GENERATORS[str(found.model)]), 1)


def _variances(found: Geometry, places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 2), of where the matrix puts the points, if it was fitted at these places."""
    assert found.matrix is not None
    design, wanted = (jacobian(str(found.model), found.matrix, at) for at in (places, points))
    design = design.reshape(2 * len(places), -1)
    scales = np.linalg.norm(design, axis=0)
    _, strengths, axes = np.linalg.svd(design / scales, full_matrices=False)
    leverage = np.square(wanted / scales @ axes.T / np.maximum(strengths, 1e-12)).sum(2)
    return residual_variance(found, len(places)) * leverage
