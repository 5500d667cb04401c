"""The polygon round a found object."""

import numpy as np

from tiepoint.core.geometry import PLANAR_MODELS, Geometry

_SAMPLES = 100
_OUTLYING = 5.0  # times the usual distance to the third nearest sample


def corners(size: tuple[int, int]) -> np.ndarray:
    """(4, 2): the outer corners of an image, clockwise as it is shown, from the top left."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size - 0.5


def outline(found: Geometry, extent: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(K, 2): where an object lies in image b, of `size`. In image a it is the hull of the points `extent`.

    A flat object is carried over whole, and cut at the image's edges. Any other is its tie points' hull.
    """
    if found.model not in PLANAR_MODELS or found.matrix is None:
        return _hull(_without_outliers(found.points_b))
    polygon = np.insert(_hull(extent), 2, 1, axis=1) @ found.matrix.T
    polygon *= np.sign(found.matrix[2] @ np.r_[found.points_a.mean(axis=0), 1])
    # Cutting before the division also removes whatever lies beyond the plane's horizon.
    for edge in ((1, 0, 0.5), (0, 1, 0.5), (-1, 0, size[0] - 0.5), (0, -1, size[1] - 0.5)):
        polygon = _cut(polygon, polygon @ edge)
    return polygon[:, :2] / polygon[:, 2:]


def _without_outliers(points: np.ndarray) -> np.ndarray:
    """The points without isolated ones: a false match can lie anywhere along its epipolar line."""
    some = points[:: -(-len(points) // _SAMPLES)]
    gaps = np.partition(np.abs(points @ [1, 1j] - (some @ [1, 1j])[:, None]), 2, axis=0)[2]
    return points[gaps <= _OUTLYING * np.median(gaps)]


def _cut(polygon: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Clips a polygon to where a linear function, with these `heights` at its corners, is not negative."""
    kept = []
    following = np.roll(polygon, -1, 0), np.roll(heights, -1)
    for p, here, q, there in zip(polygon, heights, *following, strict=True):
        if here >= 0:
            kept.append(p)
        if here * there < 0:
            kept.append(p + (q - p) * here / (here - there))
    return np.reshape(kept, (-1, 3))


def _hull(points: np.ndarray) -> np.ndarray:
    """The convex hull, by Quickhull. SciPy's takes longer to import than a search does to run."""

    def side(p: np.ndarray, q: np.ndarray, among: np.ndarray) -> list[np.ndarray]:
        heights = (among - p) @ (q[1] - p[1], p[0] - q[0])
        if heights.max(initial=0) <= 1e-6:
            return [p]
        peak, among = among[heights.argmax()], among[heights > 1e-6]
        return side(p, peak, among) + side(peak, q, among)

    points = points[np.lexsort(points.T[::-1])].astype(np.float64)
    return np.array(side(points[0], points[-1], points) + side(points[-1], points[0], points))
