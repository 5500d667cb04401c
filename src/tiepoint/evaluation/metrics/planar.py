"""Matches and homographies against a true homography.

The corner error is that of DeTone et al., "SuperPoint", 2018, as is the nearest-neighbour mAP. Precision,
recall and the fit by DLT follow Sarlin et al., "SuperGlue", 2020.
"""

import numpy as np

from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.evaluation.metrics.truth import Plane, pairs_within
from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.estimate import estimate
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.scoring import VOTE, U, X
from tiepoint.matching.search.neighbours import Search
from tiepoint.verification.correspondences import position_keys

PIXELS = 3.0  # a match is right if it misses the truth by less, in image b


def corner_error(matrix: np.ndarray | None, plane: Plane) -> float:
    """The mean distance in b between where `matrix` and the truth send a's corners; infinite for `None`."""
    if matrix is None:
        return np.inf
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * np.subtract(plane.size_a, 1.0)
    with np.errstate(all="ignore"):
        error = np.linalg.norm(transfer(matrix, corners) - plane.in_b(corners), axis=1).mean()
    return float(error) if np.isfinite(error) else np.inf


def homography_error(
    a: Keypoints, b: Keypoints, matches: Matches, plane: Plane, *, estimator: str = "magsac", seed: int = 0
) -> float:
    """The `corner_error` of what one of `estimate`'s estimators makes of the matches."""
    i, j = matches.indices.T
    if estimator == "dlt":
        return corner_error(_least_squares(a.xy[i].astype(np.float64), b.xy[j].astype(np.float64)), plane)
    sizes = plane.size_a, plane.size_b
    found = estimate(
        a.xy[i],
        b.xy[j],
        model="homography",
        uncertainty=False,
        scores=matches.scores,
        sizes=sizes,
        estimator=estimator,
        seed=seed,
    )
    return corner_error(found.matrix if found else None, plane)


def precision_recall(
    a: Keypoints, b: Keypoints, matches: Matches, plane: Plane, *, pixels: float = PIXELS
) -> tuple[float, float]:
    """The right matches as a share of all, and of the most that these keypoints allow one to one.

    For recall, keypoints at one place count as one.
    """
    i, j = matches.indices.T
    right = np.linalg.norm(plane.in_b(a.xy[i]) - b.xy[j], axis=1) <= pixels
    if not right.any():
        return 0.0, 0.0
    (xy_a, place_a), (xy_b, place_b) = _places(a), _places(b)
    possible = _most_pairs(pairs_within(plane.in_b(xy_a), xy_b, pixels))
    return float(right.mean()), _most_pairs(np.c_[place_a[i], place_b[j]][right]) / max(possible, 1)


def point_repeatability(a: Keypoints, b: Keypoints, plane: Plane, *, pixels: float = PIXELS) -> float:
    """Repeatability by position alone, one to one, for detectors that find no scale."""
    xy_a, xy_b = _places(a)[0], _places(b)[0]
    rows_a, rows_b = plane.shared(xy_a, xy_b)
    pairs = pairs_within(plane.in_b(xy_a[rows_a]), xy_b[rows_b], pixels)
    return _most_pairs(pairs) / min(len(rows_a), len(rows_b)) if len(pairs) else 0.0


def nearest_neighbour_ap(a: Features, b: Features, plane: Plane, *, pixels: float = PIXELS) -> float:
    """The average precision of nearest neighbours ranked by distance; the mean of both directions.

    Only keypoints in the part that both images show take part. Full recall is a right neighbour for every
    keypoint that has any keypoint of the other image within `pixels`.
    """
    rows_a, rows_b = plane.shared(a.keypoints.xy, b.keypoints.xy)
    a, b = a[rows_a], b[rows_b]
    pairs = pairs_within(plane.in_b(a.keypoints.xy), b.keypoints.xy, pixels)
    if not len(pairs):
        return 0.0
    total, stride = 0.0, max(len(a), len(b))
    neighbours = Search(a.descriptors, b.descriptors, a.metric).two_nearest()
    for near, true in zip(neighbours, (pairs, pairs[:, ::-1]), strict=True):
        right = np.isin(np.arange(len(near.indices)) * stride + near.indices[:, 0], true @ (stride, 1))
        total += average_precision(near.distances[:, 0], right, len(np.unique(true[:, 0])))
    return total / 2


def average_precision(distances: np.ndarray, right: np.ndarray, possible: int) -> float:
    """The area under precision against recall as a limit on the distance rises. Ties enter together."""
    hits = np.sort(distances[right])
    accepted = np.searchsorted(np.sort(distances), hits, "right")
    return float((np.searchsorted(hits, hits, "right") / accepted).sum() / possible)


def _most_pairs(pairs: np.ndarray) -> int:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    graph = csr_array((np.ones(len(pairs), bool), tuple(pairs.T.astype(np.int32))))
    return int(np.count_nonzero(maximum_bipartite_matching(graph) >= 0))


def _places(keypoints: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions, and which of them each keypoint has."""
    _, rows, which = np.unique(position_keys(keypoints.xy), return_index=True, return_inverse=True)
    return keypoints.xy[rows], which


def _least_squares(a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
    """Hartley's normalised DLT. Unlike `estimate`, it never refuses a poor fit."""
    if len(a) < 4 or not (a.std(0).any() and b.std(0).any()):
        return None
    table, frames = np.ones((VOTE + 1, len(a))), []
    for row, points in ((X, a), (U, b)):
        (x, y), spread = points.mean(0), np.sqrt(points.var(0).mean())
        table[row : row + 2] = ((points - (x, y)) / spread).T
        frames.append(np.array([[spread, 0, x], [0, spread, y], [0, 0, 1]]))
    assert HOMOGRAPHY.fit
    return frames[1] @ HOMOGRAPHY.fit(table) @ np.linalg.inv(frames[0])
