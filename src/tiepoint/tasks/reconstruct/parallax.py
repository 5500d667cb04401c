"""Whether two views can show depth. From a camera that only turns, the mapper would invent some.

Between calibrated views of a plane, the homography's singular values, with the middle one scaled to 1, span
the baseline over the plane's distance (Faugeras and Lustman 1988). For a pure rotation they are equal.
"""

import numpy as np

from tiepoint.tasks.collection.store.reader import Pair, Photo

_LEAST_BASELINE = 0.05  # of the distance
_UNKNOWN_FOCALS = np.geomspace(0.3, 3, 64)  # of the longer side
_EXIF_SLACK = np.linspace(0.9, 1.1, 9)


def has_parallax(pair: Pair, a: Photo, b: Photo) -> bool:
    """False if a turn of the camera explains the pair, at any likely focal lengths."""
    if pair.model == "fundamental":
        return True
    calibrated = np.linalg.inv(_likely_matrices(b))[:, None] @ pair.matrix @ _likely_matrices(a)
    largest, middle, least = np.linalg.svd(calibrated, compute_uv=False).T
    return bool(((largest - least) / middle).min() > _LEAST_BASELINE)


def _likely_matrices(photo: Photo) -> np.ndarray:
    focals = photo.camera.matrix[0, 0] * _EXIF_SLACK if photo.camera else max(photo.size) * _UNKNOWN_FOCALS
    matrices = np.tile(np.eye(3), (len(focals), 1, 1))
    matrices[:, 0, 0] = matrices[:, 1, 1] = focals
    matrices[:, :2, 2] = np.subtract(photo.size, 1) / 2
    return matrices
