"""Transfer and Sampson errors of point pairs under a `Geometry`, in pixels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.core.camera import Camera, as_cameras
from tiepoint.core.errors import TiepointError, check_range
from tiepoint.core.geometry import PLANAR_MODELS, Geometry
from tiepoint.core.memory_limit import check_memory
from tiepoint.core.values import checked_array
from tiepoint.geometry.normalised import squared_errors
from tiepoint.geometry.scoring import SAMPSON, TRANSFER, VOTE, U, V, X, Y

_MOST_MATCHES, _BYTES_A_MATCH = 10_000_000, 300
LONGEST = 1e15  # pixels; the squares of longer lengths, over the points' spread, could overflow


def pixel_matrix(found: Geometry, cameras: Any = None) -> np.ndarray:
    """The 3×3 H or F between undistorted pixels. An essential matrix needs its cameras.

    H is signed so that the inliers get a positive third coordinate.
    """
    if found.matrix is None:
        raise TiepointError(f"there is no geometry: {found.reason}")
    matrix = found.matrix.astype(np.float64)
    if found.model in PLANAR_MODELS:
        centre = found.points_a.mean(0) if len(found.points_a) else np.zeros(2)
        return matrix * (1 if matrix[2] @ (*centre, 1) > 0 else -1)
    if found.model == "fundamental":
        return matrix
    if (pair := as_cameras(cameras)) is None:
        raise TiepointError("an essential matrix needs its cameras to be applied to pixels")
    return np.linalg.inv(pair[1].matrix).T @ matrix @ np.linalg.inv(pair[0].matrix)


def pixel_errors(
    found: Geometry, points_a: ArrayLike, points_b: ArrayLike, *, cameras: Any = None
) -> np.ndarray:
    """(N,) errors as `found.threshold` limits them: the distance in image b, or Sampson's distance."""
    a, b = undistorted(*checked_pairs(points_a, points_b), as_cameras(cameras))
    table = np.zeros((VOTE, len(a)))
    table[X : Y + 1], table[U : V + 1] = a.T, b.T
    measure = TRANSFER if found.model in PLANAR_MODELS else SAMPSON
    return np.fmin(np.sqrt(squared_errors(measure, pixel_matrix(found, cameras), table)), np.inf)


def check_inlier_threshold(threshold: float | None) -> None:
    """Refuses an inlier's largest error if it is no length."""
    if threshold is not None:
        check_range("threshold", threshold, 0, LONGEST, above=True)
        check_range("threshold", threshold, 1e-100)


def checked_points(name: str, points: ArrayLike) -> np.ndarray:
    """One side of some matches, as (N, 2) float64, if there is room to estimate from so many."""
    if isinstance(points, np.ndarray) and points.shape[1:] == (1, 2):  # as OpenCV holds them
        points = points[:, 0]
    array = checked_array(name, points, (None, 2), np.float64, _MOST_MATCHES)
    check_memory(_BYTES_A_MATCH * len(array), f"a fit to {len(array):,} matches")
    return array


def checked_pairs(points_a: ArrayLike, points_b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Two finite (N, 2) float64 arrays of one length."""
    a, b = checked_points("points_a", points_a), checked_points("points_b", points_b)
    if len(a) != len(b):
        raise TiepointError(f"points_a has {len(a)} points but points_b has {len(b)}")
    return a, b


def undistorted(
    a: np.ndarray, b: np.ndarray, cameras: tuple[Camera, Camera] | None
) -> tuple[np.ndarray, ...]:
    """The points as ideal pinhole cameras would show them."""
    return (a, b) if cameras is None else (cameras[0].undistort(a), cameras[1].undistort(b))
