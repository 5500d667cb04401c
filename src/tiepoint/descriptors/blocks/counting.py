"""Pooling for samples that each vote for one bin, where a channel for every bin would be nearly all zeros.

Keypoints take turns here, and the lanes hold regions instead: one vector addition casts a sample's votes.
"""

import numpy as np

from tiepoint.compute.buffers import aligned, round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, splat


class Counting:
    """The bin of each of the 256 codes, and the (regions, n, n) weight of each sample in each region."""

    def __init__(self, bins: np.ndarray, weights: np.ndarray) -> None:
        assert bins.shape == (256,) and bins.min() >= 0
        self._shape, self._places = (len(weights), int(bins.max()) + 1), bins.astype(np.int64) * LANES
        self.width = self._shape[0] * self._shape[1]
        padded = np.zeros((round_up(len(weights), LANES), weights[0].size))
        padded[: len(weights)] = weights.reshape(len(weights), -1)
        self._weights = aligned((len(padded) // LANES, padded.shape[1], LANES), np.float32)
        self._weights[...] = padded.reshape(-1, LANES, padded.shape[1]).swapaxes(1, 2)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """(B, regions × bins, LANES) float32 sums of (B, n², LANES) uint8 codes."""
        assert codes.shape[1] == self._weights.shape[1]
        sums = aligned((len(codes), *self._shape, LANES), np.float32)
        own = scratch("counts", (LANES, self._shape[1], LANES), np.float32)
        _count(codes, self._places, self._weights, own, sums)
        return sums.reshape(len(codes), -1, LANES)


@kernel
def _count(
    codes: np.ndarray, places: np.ndarray, weights: np.ndarray, own: np.ndarray, sums: np.ndarray
) -> None:
    (blocks, regions, bins, _), size = sums.shape, own[0].size
    for block in range(blocks):
        for group in range(len(weights)):
            patch, shares = codes[block], weights[group]
            for at in range(0, own.size, LANES):
                store(own, at, splat(0.0))
            # Four at a time, so that a run of one code need not wait on itself.
            for first in range(0, LANES, 4):
                for at in range(0, patch.size, LANES):
                    share = load(shares, at)
                    for lane in range(first, first + 4):
                        to = lane * size + item(places, item(patch, at + lane))
                        store(own, to, load(own, to) + share)
            for region in range(min(LANES, regions - group * LANES)):
                for k in range(bins):
                    line = sums[block, group * LANES + region, k]
                    for lane in range(LANES):
                        line[lane] = item(own, lane * size + k * LANES + region)
