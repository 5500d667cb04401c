"""Channels of every sample, summed over regions with fixed weights.

A row of the patch is transformed and pooled at once, so its channels never leave the processor's cache.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import aligned, round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.unroll import unrolled
from tiepoint.compute.vector import LANES, splat

GROUP = 8  # channels that are summed in registers together


@dataclass(frozen=True, eq=False)
class ChannelTransform:
    """A transform from a sample and its neighbours to channels.

    Attributes:
        step: the inline kernel `(patch, at, stride, table, out, to)`. It reads around the offset `at`, where
            rows lie `stride` apart, and writes `channels` vectors from the offset `to` on.
        table: its constants, as a float32 matrix.
        rim: how many samples it reads on each side.
    """

    step: Callable[..., None]
    table: np.ndarray
    channels: int
    rim: int = 1


class Pooling:
    """A transform, and the weight of each sample in each region.

    Args:
        weights: (regions, n, n) for a patch of n samples and the transform's rim; or (regions, K, n, n) for
            K such patches end to end, which add up.
    """

    def __init__(self, transform: ChannelTransform, weights: np.ndarray) -> None:
        rim, self.side = transform.rim, weights.shape[-1] + 2 * transform.rim
        self._transform, self._regions = transform, len(weights)
        self.width = len(weights) * transform.channels
        padded = np.pad(weights, [(0, 0)] * (weights.ndim - 2) + [(rim, rim)] * 2)
        self._weights = (
            padded.reshape(len(weights), -1, self.side).swapaxes(0, 1).astype(np.float32, order="C")
        )
        # The columns that each region needs of each row, and last those that any region needs.
        used = self._weights != 0
        used = np.concatenate([used, used.any(1, keepdims=True)], 1)
        spans = np.stack([used.argmax(2), self.side - used[..., ::-1].argmax(2)], 2) * used.any(
            2, keepdims=True
        )
        self._spans = spans.astype(np.int64, order="C")

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        """(B, regions × channels, LANES) float32 sums of (B, samples, LANES) patches."""
        assert patches.shape[1] == len(self._weights) * self.side
        step, table, channels = self._transform.step, self._transform.table, self._transform.channels
        room = round_up(channels, GROUP)
        line = scratch("channels", (self.side, room, LANES), np.float32)
        if room > channels:
            line.fill(0)
        sums = aligned((len(patches), self._regions, room, LANES), np.float32)
        _pooler(step)(patches, table, self._weights, self._spans, line, sums)
        return np.ascontiguousarray(sums[:, :, :channels]).reshape(len(patches), -1, LANES)


@functools.cache
def _pooler(step: Callable[..., None]) -> Callable[..., None]:
    @kernel
    def pool(
        patches: np.ndarray,
        table: np.ndarray,
        weights: np.ndarray,
        spans: np.ndarray,
        line: np.ndarray,
        sums: np.ndarray,
    ) -> None:
        (rows, regions, side), room = weights.shape, line.shape[1] * LANES
        for block in range(len(patches)):
            patch, totals = patches[block], sums[block]
            for at in range(0, totals.size, LANES):
                store(totals, at, splat(0.0))
            for row in range(rows):
                for column in range(spans[row, regions, 0], spans[row, regions, 1]):
                    step(patch, (row * side + column) * LANES, side * LANES, table, line, column * room)
                _add_row(line, weights[row], spans[row], totals)

    return pool


@kernel(inline=True)
def _copy(k: int, source: np.ndarray, at: int, target: np.ndarray, to: int) -> None:
    store(target, to + k * LANES, load(source, at + k * LANES))


@kernel(inline=True)
def _add(k: int, source: np.ndarray, at: int, weight: float, totals: np.ndarray) -> None:
    store(totals, k * LANES, load(totals, k * LANES) + load(source, at + k * LANES) * weight)


@kernel(inner=True)
def _add_row(line: np.ndarray, weights: np.ndarray, spans: np.ndarray, sums: np.ndarray) -> None:
    (regions, side), room, totals = weights.shape, line.shape[1] * LANES, local((GROUP, LANES), np.float32)
    for region in range(regions):
        first, last = item(spans, 2 * region), item(spans, 2 * region + 1)
        for group in range(0, room if first < last else 0, GROUP * LANES):
            unrolled(GROUP, _copy, (sums, region * room + group, totals, 0))
            for column in range(first, last):
                weight = item(weights, region * side + column)
                unrolled(GROUP, _add, (line, column * room + group, weight, totals))
            unrolled(GROUP, _copy, (totals, 0, sums, region * room + group))
