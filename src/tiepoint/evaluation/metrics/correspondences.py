"""Which keypoints of two images are the same, given the true homography between them."""

import numpy as np

from tiepoint.core.keypoints import Keypoints

# How far two detections of one feature may differ.
PIXELS, SIGMAS = 1.2, 0.4  # in position: their sum
SCALE = 1.45
ANGLE = np.radians(35)
_NEIGHBOURS = 4


def relative_angles(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The angle of the rotation nearest to a⁻¹ b, for frames (..., 2, 2)."""
    (p, q, r, s), (t, u, v, w) = (np.moveaxis(f.reshape(*f.shape[:-2], 4), -1, 0) for f in (a, b))
    return np.arctan2(p * v - r * t - s * u + q * w, s * t - q * v + p * w - r * u)


def corresponding(a: Keypoints, b: Keypoints, *, oriented: bool = True) -> np.ndarray:
    """(M, 2) rows: each keypoint of `a` with the nearest of `b` that agrees in position, scale and angle.

    Both are in one image's coordinates. Angles count only if `oriented`.
    """
    from scipy.spatial import KDTree

    if not (len(a) and len(b)):
        return np.empty((0, 2), np.int64)
    distances, near = KDTree(b.xy).query(a.xy, range(1, min(_NEIGHBOURS, len(b)) + 1))
    own, other = a.scales[:, None], b.scales[near]
    agree = (distances < PIXELS + SIGMAS * own) & (other < own * SCALE) & (own < other * SCALE)
    if oriented:
        agree &= np.abs(relative_angles(a.frames[:, None], b.frames[near])) < ANGLE
    rows = np.flatnonzero(agree.any(1))
    return np.stack([rows, near[rows, agree[rows].argmax(1)]], 1)
