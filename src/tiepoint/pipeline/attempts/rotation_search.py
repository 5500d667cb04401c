"""The search for the rotation and scale between two images, for networks that only work near upright.

Small copies are matched at each multiple of 90°. The affine map of the best says how to look at the two
images so that they differ by almost nothing, which is where such a network does best.
"""

import math
from functools import cache
from itertools import product

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.features import Features
from tiepoint.geometry.acceptance import CLEAR_ROTATION
from tiepoint.geometry.estimate import estimate
from tiepoint.matching.nearest import Nearest
from tiepoint.pipeline.attempts.affine_maps import affine_normalisers
from tiepoint.pipeline.views import View

_RIGHT_ANGLE = np.array([[0.0, -1], [1, 0]])
_QUARTERS = 0, 1, 3, 2  # likeliest first
_SCALES = (1.0, 1.0), (0.45, 1.0), (1.0, 0.45)  # of a and of b
_PROBE_FEATURES = 1000
_PROBE_MATCHER, _PROBE_RATIO = Nearest(separation=10.0), 0.95
_TOLERANCE = 0.015  # of the image's diagonal: an affine map only approximates the motion
_SLIGHT = 0.25  # a distortion of less than this is not worth another pass of the network


def find_linear_map(a: View, b: View) -> np.ndarray | None:
    """The 2×2 map from a to b that the best probe proves, if any does."""

    @cache
    def probe(view: View, scale: float, quarters: int) -> Features:
        return view.reduced(scale * np.linalg.matrix_power(_RIGHT_ANGLE, quarters), _PROBE_FEATURES)

    best, linear = 0.0, None
    for (scale_a, scale_b), quarters in product(_SCALES, _QUARTERS):
        first, second = threads.run(lambda job: probe(*job), [(a, scale_a, 0), (b, scale_b, quarters)])
        matches = _PROBE_MATCHER.match(first, second, ratio=_PROBE_RATIO, mutual=True)
        found = estimate(
            first.keypoints.xy[matches.indices[:, 0]],
            second.keypoints.xy[matches.indices[:, 1]],
            model="affine",
            uncertainty=False,
            threshold=_TOLERANCE * math.hypot(*b.space.size),
            scores=matches.scores,
        )
        if found.matrix is not None and found.significance > best and np.linalg.det(found.matrix[:2, :2]) > 0:
            best, linear = found.significance, found.matrix[:2, :2]
        if best >= CLEAR_ROTATION.significance:
            break
    return linear


def normalised_features(
    a: View, b: View, linear: np.ndarray, share: float, most_pixels: float
) -> tuple[Features, Features]:
    """Features of two views, of at most `most_pixels`, that would differ only by a shift if `linear` held."""
    left, _, right = np.linalg.svd(linear)
    of_a, of_b = affine_normalisers(linear)
    of_b, count = (left @ right).T @ of_b, math.ceil(share * a.budget)
    largest = max(a.space.grey.size * np.linalg.det(of_a), b.space.grey.size * abs(np.linalg.det(of_b)))
    scale = min(math.sqrt(most_pixels / largest), 1)
    if np.linalg.norm(scale * of_a - np.eye(2), 2) < _SLIGHT:  # b alone can make up for it
        return a.strongest(share), b.mapped(np.linalg.solve(of_a, of_b), count)
    first, second = threads.run(lambda job: job[0].mapped(scale * job[1], count), [(a, of_a), (b, of_b)])
    return first, second
