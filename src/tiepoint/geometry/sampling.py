"""Drawing minimal samples, likely inliers first.

With scores: Chum and Matas, "Matching with PROSAC: progressive sample consensus", 2005. Samples come from the
best matches first, and from a pool that grows to all of them. The pool follows the paper's growth function in
closed form, and its newest member is not forced into the sample.

Without them: Bian et al., "GMS: grid-based motion statistics", 2017. True matches have neighbours that stay
neighbours in the other image. Half the samples come from such matches. The other half stay blind, since a
model may have too few matches for them to have neighbours.
"""

import math

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item
from tiepoint.geometry.correspondences import Correspondences, next_random
from tiepoint.geometry.scoring import VOTE, U, V, X, Y

_SAMPLES_PER_NEWCOMER = 4
_REDRAWS = 32
_TICKETS = 2048
_FEWEST_FAVOURED = 200  # fewer matches have too few neighbours to tell by
_GRID = 16  # cells along each side, of which the outer ones wrap around
_CELLS_PER_EXTENT = 14
_BY_CHANCE = 3.0  # times the company that independent points would give: keypoints cluster
_CROWD = 250  # of so many true matches spread evenly, one in e has no company


class Sampler:
    """Gives batches of samples of `size` matches, reaching the worst matches after `horizon` samples."""

    def __init__(self, matches: Correspondences, size: int, horizon: int, rng: np.random.Generator) -> None:
        self.drawn = 0
        self._matches, self._table, self._size, self._rng = matches, matches.table, size, rng
        self._horizon = 0 if matches.quality is None else horizon
        self._favoured: tuple[np.ndarray, np.ndarray] | None = None
        if matches.quality is not None and horizon:
            self._table = matches.table.take(np.argsort(-matches.quality, kind="stable"), axis=1)

    def draw(self, count: int) -> np.ndarray:
        """(count, size, 5): the x, y, z, u and v of each match."""
        total = self._table.shape[1]
        pools = np.full(count, total)
        if self.drawn < self._horizon:
            time = np.arange(self.drawn, self.drawn + count)
            growth = np.minimum(
                total * (time / self._horizon) ** (1 / self._size), time / _SAMPLES_PER_NEWCOMER
            )
            np.minimum(pools, 2 * self._size + growth.astype(np.int64), out=pools)
        samples = np.empty((count, self._size, VOTE))
        blind, seed = count // 2 if self._favoured else count, self._rng.bit_generator.random_raw
        _draw(self._table, pools, seed() >> 1, samples[:blind])
        if self._favoured:
            _draw(self._favoured[1], np.full(count, _TICKETS), seed() >> 1, samples[blind:])
        self.drawn += count
        return samples

    def share(self, inliers: np.ndarray) -> float:
        """The chance of drawing an inlier of a model that has as many as this one, averaged as samples count."""
        votes = self._matches.table[VOTE]
        support = votes @ inliers
        blind = support / votes.sum()
        if not self._favoured:
            return blind
        # The other model's matches may be spread thinly, where this one's are crowded.
        weights = self._favoured[0]
        favoured = min(weights @ inliers, -support * math.expm1(-support / _CROWD)) / weights.sum()
        return ((blind**self._size + favoured**self._size) / 2) ** (1 / self._size)

    def favour_company(self) -> bool:
        """From now on prefers matches that move with their neighbours. Returns whether that is a change."""
        matches = self._matches
        if self._favoured or matches.quality is not None or len(matches) < _FEWEST_FAVOURED:
            return False
        weights = matches.table[VOTE] * (_company(matches) + 0.01)
        # Each match gets columns of a new table in proportion to its weight, so drawing rejects nothing.
        ends = weights.cumsum()
        table = matches.table.take(
            ends.searchsorted((np.arange(_TICKETS) + 0.5) * (ends[-1] / _TICKETS)), axis=1
        )
        table[VOTE] = 1
        self._favoured = weights, table
        return True


def _company(matches: Correspondences) -> np.ndarray:
    """From 0 to 1: whether another match shares each one's cells in both images, beyond chance."""
    table, density = matches.table, _CELLS_PER_EXTENT / np.repeat(matches.extents, 2)[:, None]
    x, y, u, v = np.floor(table[[X, Y, U, V]] * density).astype(np.intp) & (_GRID - 1)
    a, b, votes = y * _GRID + x, v * _GRID + u, table[VOTE]
    in_a, in_b, in_both = (np.bincount(cells, votes)[cells] - votes for cells in (a, b, a * _GRID**2 + b))
    return (in_both - in_a * in_b * (_BY_CHANCE / votes.sum())).clip(0, 1)


@kernel
def _draw(table: np.ndarray, pools: np.ndarray, state: int, samples: np.ndarray) -> None:
    """Picks matches in proportion to their votes, and no point of either image twice in a sample."""
    n, size = table.shape[1], samples.shape[1]
    for k in range(len(samples)):
        for slot in range(size):
            pick = 0
            for _ in range(_REDRAWS):
                state, pick = next_random(state, pools[k])
                if (state >> 23) & 1023 >= 1024 * item(table, VOTE * n + pick):
                    continue
                x, y = item(table, X * n + pick), item(table, Y * n + pick)
                u, v = item(table, U * n + pick), item(table, V * n + pick)
                for at in range(k * size * VOTE, (k * size + slot) * VOTE, VOTE):
                    if item(samples, at + X) == x and item(samples, at + Y) == y:
                        break
                    if item(samples, at + U) == u and item(samples, at + V) == v:
                        break
                else:
                    break
            for row in range(VOTE):
                samples[k, slot, row] = item(table, row * n + pick)
