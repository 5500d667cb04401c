"""Which pairs of many images are worth matching.

Every feature votes for the image that holds its nearest neighbour, as in Brown and Lowe. The neighbour is
sought within one cell of a coarse quantiser (Sivic and Zisserman, "Video Google", 2003), so T features
cost about T^1.5 comparisons where matching every pair costs T².
"""

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from tiepoint.core.features import Features
from tiepoint.matching.search.neighbours import Search

PARTNERS = 8  # of each group of images, in one round
_LARGEST_CELL = 2048  # a fuller one holds a repeated texture, which tells no image from another


def shortlist(
    features: Sequence[Features], groups: np.ndarray, tried: Collection[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Each group's likeliest untried pairs (a < b) with other groups. `groups` labels each image."""
    count = len(features)
    if count <= PARTNERS + 1:
        pairs = itertools.combinations(range(count), 2)
        return [(a, b) for a, b in pairs if groups[a] != groups[b] and (a, b) not in tried]
    taken, chosen = np.zeros(count, int), []
    for a, b in _by_votes(features, groups):
        ends = groups[[a, b]]
        if (a, b) not in tried and taken[ends].min() < PARTNERS:
            taken[ends] += 1
            chosen.append((a, b))
    return sorted(chosen)


def in_sequence(groups: np.ndarray, gap: int) -> list[tuple[int, int]]:
    """The pairs of different groups that lie so far apart in the list, which needs no features."""
    return [(a, a + gap) for a in np.flatnonzero(groups[:-gap] != groups[gap:]).tolist()]


def _by_votes(features: Sequence[Features], groups: np.ndarray) -> list[tuple[int, int]]:
    """The pairs that got any vote, best first."""
    rows = np.concatenate([part.descriptors for part in features])
    if not len(rows):
        return []
    if features[0].metric == "hamming":  # between bits, it is the squared Euclidean distance
        rows = np.unpackbits(rows, axis=1)
    owners = np.repeat(np.arange(len(features)), [len(part) for part in features])
    centres = np.random.default_rng(0).choice(len(rows), math.isqrt(len(rows)), replace=False)
    cell = Search(rows, rows[centres]).two_nearest()[0].indices[:, 0]
    cells = np.split(np.argsort(cell, kind="stable"), np.bincount(cell).cumsum()[:-1])

    def vote(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, owner = rows[members].astype(np.float32), owners[members]
        halves = (x * x).sum(1) / 2
        distances = halves - x @ x.T
        distances += halves[:, None]
        distances[groups[owner][:, None] == groups[owner]] = np.inf
        own, nearest = np.arange(len(x)), distances.argmin(1)
        first = distances[own, nearest]
        distances[own, nearest] = np.inf
        with np.errstate(invalid="ignore", divide="ignore"):
            margin = np.nan_to_num(1 - first / distances.min(1))
        mutual = (nearest[nearest] == own) & (own < nearest) & np.isfinite(first)
        return (owner * len(features) + owner[nearest])[mutual], (0.02 + margin**2)[mutual]

    # One after another: the products have BLAS's threads, which ours would only get in the way of.
    votes = [vote(members[:_LARGEST_CELL]) for members in cells if len(members)]
    keys, slots = np.unique(np.concatenate([key for key, _ in votes]), return_inverse=True)
    totals = np.bincount(slots, np.concatenate([weight for _, weight in votes]))
    return [divmod(int(key), len(features)) for key in keys[np.argsort(-totals, kind="stable")]]
