"""How much of an image's content is a repeat of its own.

Two different façades with the same windows, or two pages in one typeface, agree wherever their repeats
happen to line up. Such matches say that the parts are alike, not that the scene is the same.
"""

import numpy as np

from tiepoint.core.features import Features
from tiepoint.matching.search.neighbours import Search
from tiepoint.verification.guided import nearest_points, typical_distance

_TWIN = 0.35  # of the typical distance between unrelated descriptors
_ELSEWHERE = 10.0  # pixels


def recurs(features: Features, xy: np.ndarray) -> np.ndarray:
    """(N,) bool: whether the feature at each position has a twin elsewhere in its own image."""
    everywhere = features.keypoints.xy
    rows = nearest_points(everywhere, xy)
    near = Search(features.descriptors[rows], features.descriptors, features.metric).two_nearest()[0]
    apart = np.linalg.norm(everywhere[near.indices] - everywhere[rows, None], axis=2) > _ELSEWHERE
    distances = np.sqrt(near.distances) if features.metric == "hamming" else near.distances
    return np.asarray((apart & (distances < _TWIN * typical_distance(features, features))).any(1))
