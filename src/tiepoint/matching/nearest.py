"""Exact nearest neighbours, with the ratio test and the mutual test together.

Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 2004: a match is kept if it is
clearly nearer than the second nearest neighbour. Mishkin, Matas and Perdoch, "MODS: fast and robust method
for two-view matching", CVIU 2015: that rival should be the first geometrically inconsistent neighbour
(FGINN), since one place that is detected twice is no ambiguity.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.errors import TiepointError, check_range
from tiepoint.core.features import Features
from tiepoint.core.matches import Matches
from tiepoint.matching.search.neighbours import Neighbours, Search
from tiepoint.roles import Matcher, number


@dataclass(frozen=True, kw_only=True)
class Nearest(Matcher):
    """Exact nearest neighbours, with the ratio and mutual tests.

    Attributes:
        separation: the ratio test's rival is the nearest descriptor whose keypoint lies at least this many
            pixels from the nearest one's. With 0 it is simply the second nearest.

    Example: `tp.match_descriptors(a, b, matcher=tp.Nearest(separation=10))`
    """

    name = "nearest"
    separation: float = number(0.0, 0)

    def match(
        self, a: Features, b: Features, *, ratio: float, mutual: bool, images: object = None
    ) -> Matches:
        """Pairs each feature of a with its nearest in b, in the order of a. Ties go to the lowest index.

        Args:
            ratio: a pair is kept if its distance is less than this times its rival's; 1 is no test.
                A lone candidate has no rival, and passes.
            mutual: each must be the other's nearest, and the ratio test applies both ways.
            images: not used by this matcher.

        Returns:
            Matches whose score is one minus the ratio; with `mutual`, the worse of the two.
        """
        check_range("ratio", ratio, 0, 1, above=True)
        if a.metric != b.metric:
            raise TiepointError(f"cannot match descriptors of different metrics: {a.metric} and {b.metric}")
        search = Search(a.descriptors, b.descriptors, a.metric)
        forward, backward = search.two_nearest()
        nearest = forward.indices[:, 0]
        rows = np.flatnonzero(nearest >= 0)
        if mutual:
            rows = rows[backward.indices[:, 0][nearest[rows]] == rows]
        pairs = np.stack([rows, nearest[rows]], axis=1)

        limit = ratio if ratio < 1 else np.inf
        sides = [(forward, b.keypoints.xy), (backward, a.keypoints.xy)]
        worst = self._worst_ratios(search, pairs, sides if mutual else sides[:1], limit)
        kept = worst < limit
        return Matches(pairs.compress(kept, axis=0), 1 - worst[kept])

    def _worst_ratios(
        self, search: Search, pairs: np.ndarray, sides: list[tuple[Neighbours, np.ndarray]], limit: float
    ) -> np.ndarray:
        """Each pair's worse ratio, given each side's neighbours and their places. Exact below `limit`."""
        worst, unsettled = np.zeros(len(pairs)), []
        for side, (neighbours, xy) in enumerate(sides):
            distances, seconds = neighbours.distances.take(pairs[:, side], axis=0).T
            ratios = _ratios(distances, seconds)
            if self.separation:
                # A second neighbour that lies too close is no rival. Its ratio only bounds the true one.
                first, second = xy.take(neighbours.indices.take(pairs[:, side], axis=0).T, axis=0)
                close = np.hypot(*(first - second).T) < self.separation
                unsettled.append((ratios * close, distances, first, xy))
                ratios[close] = 0
            worst = np.maximum(worst, ratios)
        for side, (bounds, distances, centres, xy) in enumerate(unsettled):
            again = np.flatnonzero((bounds > worst) & (worst < limit))
            if len(again):
                rivals = search.nearest_apart(side, pairs[again, side], centres[again], xy, self.separation)
                worst[again] = np.maximum(worst[again], _ratios(distances[again], rivals))
        return worst


def _ratios(distances: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Two perfect matches are as ambiguous as any other tie."""
    return np.divide(distances, rivals, out=np.ones(len(rivals)), where=rivals > 0)
