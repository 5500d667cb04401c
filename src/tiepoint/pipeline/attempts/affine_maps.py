"""The dominant local affine maps of the matches so far, at which simulated views are aimed.

The matches only choose how the two images are tilted. What is then matched is again decided by
appearance over the whole images, so a false map gathers no support.
"""

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.verification.filters.affine import AffineFilter, local_maps

_LEAST_SUPPORT = 2
_ALIKE = 0.4  # of the difference between two local maps, relative to their size
_STEEPEST = 12.0


def dominant_affine_maps(a: Keypoints, b: Keypoints, most: int) -> list[np.ndarray]:
    """The 2×2 maps from a to b of the best supported groups of matches, row i of `a` with row i of `b`."""
    support = AffineFilter().count_support(a, b)
    maps = local_maps(a, b)
    found: list[np.ndarray] = []
    while len(found) < most and support.max(initial=0) >= _LEAST_SUPPORT:
        seed = maps[support.argmax()]
        group = np.linalg.norm(maps - seed, axis=(1, 2)) <= _ALIKE * np.linalg.norm(seed)
        found.append(np.average(maps[group], axis=0, weights=support[group] + 1))
        support[group] = 0
    return found


def affine_normalisers(linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric map for each image, after which the two differ only by a rotation. Neither enlarges."""
    in_b, stretch, in_a = np.linalg.svd(linear)
    stretch = np.clip(stretch, 1 / _STEEPEST, _STEEPEST)
    return in_a.T * np.minimum(stretch, 1) @ in_a, in_b * np.minimum(1 / stretch, 1) @ in_b.T
