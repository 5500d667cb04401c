"""Drawing minimal samples.

Chum and Matas, "Matching with PROSAC: progressive sample consensus", 2005: samples come from the best
matches first, and from a pool that grows to all of them. The pool follows the paper's growth function in
closed form, and its newest member is not forced into the sample.
"""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.geometry.correspondences import Correspondences, next_random
from tiepoint.geometry.scoring import VOTE, U, V, X, Y

_SAMPLES_PER_NEWCOMER = 4
_REDRAWS = 32


class Sampler:
    """Gives batches of samples of `size` matches, reaching the worst matches after `horizon` samples."""

    def __init__(self, matches: Correspondences, size: int, horizon: int, rng: np.random.Generator) -> None:
        self.drawn = 0
        self._table, self._size, self._rng = matches.table, size, rng
        self._horizon = 0 if matches.quality is None else horizon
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
        _draw(self._table, pools, self._rng.bit_generator.random_raw() >> 1, samples)
        self.drawn += count
        return samples


@kernel
def _draw(table: np.ndarray, pools: np.ndarray, state: int, samples: np.ndarray) -> None:
    """Picks matches in proportion to their votes, and no point of either image twice in a sample."""
    for k in range(len(samples)):
        for slot in range(samples.shape[1]):
            pick = 0
            for _ in range(_REDRAWS):
                state, pick = next_random(state, pools[k])
                fresh = (state >> 23) & 1023 < 1024 * table[VOTE, pick]
                for other in range(slot):
                    fresh &= (samples[k, other, X] != table[X, pick]) | (
                        samples[k, other, Y] != table[Y, pick]
                    )
                    fresh &= (samples[k, other, U] != table[U, pick]) | (
                        samples[k, other, V] != table[V, pick]
                    )
                if fresh:
                    break
            for row in range(VOTE):
                samples[k, slot, row] = table[row, pick]
