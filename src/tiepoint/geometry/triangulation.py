"""Triangulation: points in space from their two images.

Lindstrom, "Triangulation made easy", 2010: both pixels move the least distance that satisfies the epipolar
constraint, by repeating the first-order correction. Their rays then meet exactly.
"""

from typing import Any

import numpy as np

from tiepoint.core.camera import as_cameras
from tiepoint.core.errors import TiepointError
from tiepoint.core.geometry import Geometry
from tiepoint.geometry.algebra import skew
from tiepoint.geometry.errors import checked_pairs, undistorted

_CORRECTIONS = 3


def triangulate(found: Geometry, cameras: Any) -> np.ndarray:
    """Optimal two-view triangulation of a geometry's inliers.

    Args:
        found, cameras: a geometry with a pose, and the two cameras that it was estimated with.

    Returns:
        (K, 3) points in the frame of camera a, in lengths of the baseline. A point whose rays do not meet
        in front of both cameras, as happens to very distant ones, is NaN.

    Example: `points = tp.triangulate(found, (K, K))`
    """
    if not isinstance(found, Geometry):
        raise TiepointError(
            f"triangulate needs the Geometry that match or estimate gives, not {type(found).__name__}"
        )
    if not found:
        raise TiepointError(f"there is no geometry to triangulate with: {found.reason}")
    if found.scene == "rotation":
        raise TiepointError("the camera only turned, so the points have no depth to find")
    if (pair := as_cameras(cameras)) is None or found.rotation is None or found.translation is None:
        raise TiepointError("triangulation needs a pose: give the cameras, here and to match or estimate")
    rotation, shift = found.rotation, found.translation
    seen = undistorted(*checked_pairs(found.points_a, found.points_b), pair)
    to_ray_a, to_ray_b = (np.linalg.inv(camera.matrix) for camera in pair)
    with np.errstate(all="ignore"):
        a, b = _corrected(to_ray_b.T @ skew(shift) @ rotation @ to_ray_a, *seen)
        a, b = a @ to_ray_a.T, b @ to_ray_b.T
        normal = np.cross(b, a @ rotation.T)
        points = a * ((normal * np.cross(shift, b)).sum(1) / (normal * normal).sum(1))[:, None]
        ahead = (points[:, 2] > 0) & (points @ rotation[2] + shift[2] > 0) & np.isfinite(points).all(1)
    return np.where(ahead[:, None], points, np.nan)


def _corrected(fundamental: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest pairs that satisfy the epipolar constraint, as (N, 3) homogeneous points."""
    a, b = seen_a, seen_b = np.c_[a, np.ones(len(a))], np.c_[b, np.ones(len(b))]
    for _ in range(_CORRECTIONS):
        line_a, line_b = b @ fundamental, a @ fundamental.T
        miss = (line_a * seen_a + line_b * (seen_b - b)).sum(1)
        line_a[:, 2] = line_b[:, 2] = 0
        move = (miss / (line_a**2 + line_b**2).sum(1))[:, None]
        a, b = seen_a - move * line_a, seen_b - move * line_b
    return a, b
