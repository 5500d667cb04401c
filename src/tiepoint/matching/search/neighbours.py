"""The two nearest neighbours of every descriptor, in both directions, from one pass over the distances."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import aligned, round_up, scratch
from tiepoint.compute.vector import LANES
from tiepoint.core.errors import check_limit
from tiepoint.core.memory_limit import check_memory
from tiepoint.matching.search.encodings import encode_descriptors, panels_of, transposed
from tiepoint.matching.search.kernels import UNSEEN, pick_groups

_MOST_PAIRS = 10**13  # over an hour of one core
_PAIRS_A_THREAD = 500_000  # fewer are compared before another thread wakes
_MOST_ROWS, _FEWEST_ROWS = 512, 128  # of a scan
_ROWS_PER_RESCAN, _ROWS_PER_RESOLVE = 128, 8192


@dataclass(frozen=True)
class Neighbours:
    """For each of N descriptors, the nearest and the second nearest of the other set.

    Attributes:
        indices: (N, 2) int64; -1 where there is no such neighbour. Of equally near ones, the lowest.
        distances: (N, 2) float64, Euclidean or in bits; infinite where there is no such neighbour.
    """

    indices: np.ndarray
    distances: np.ndarray


class Search:
    """Two sets of descriptors, ready to be compared. Memory grows with their sum, never their product."""

    def __init__(self, a: np.ndarray, b: np.ndarray, metric: str = "l2") -> None:
        check_limit(len(a) * len(b), _MOST_PAIRS, "pairs of descriptors")
        # Each set is held as rows and as panels, one of them twice, and each thread ranks the second set.
        check_memory(3 * (a.nbytes + b.nbytes) + 32 * threads.thread_count() * len(b), "this search")
        self._encoding = encode_descriptors(a, b, metric)
        self._sets = self._encoding.a, self._encoding.b
        self._threads = min(threads.thread_count(), len(a) * len(b) // _PAIRS_A_THREAD + 1)

    def two_nearest(self) -> tuple[Neighbours, Neighbours]:
        """The neighbours of each row of a in b, and of each row of b in a."""
        found = [(np.empty((x.count, 2), np.int32), np.empty((x.count, 2), np.int64)) for x in self._sets]
        self._scan(found[0][1], found[1][1])

        def resolve(job: tuple[int, slice]) -> None:
            side, rows = job
            own, other = self._sets[side], self._sets[1 - side]
            inputs = own.queries[rows], own.query_offsets[rows], other.panels, other.target_offsets
            self._encoding.kernels.resolve(*inputs, *(part[rows] for part in found[side]))

        # Only now, so that the panels that it reads at random do not contend with the scan's for the cache.
        spans = (threads.spans(x.count, _ROWS_PER_RESOLVE) for x in self._sets)
        threads.run(
            resolve, [(side, slice(*span)) for side, cuts in enumerate(spans) for span in cuts], self._threads
        )
        forward, backward = (Neighbours(rows, self._encoding.distances(totals)) for totals, rows in found)
        return forward, backward

    def nearest_apart(
        self, side: int, rows: np.ndarray, centres: np.ndarray, places: np.ndarray, radius: float
    ) -> np.ndarray:
        """The distance from `rows` of one side (0 for a) to the nearest of the other side, among those
        whose `places` (N, 2) are at least `radius` from the row's point in `centres` (len(rows), 2)."""
        own, other = self._sets[side], self._sets[1 - side]
        padded = np.zeros((len(other.queries), 2), np.float32)
        padded[: other.count] = places
        targets = other.panels, other.target_offsets, panels_of(padded)
        least = np.empty(len(rows), np.int32)

        def rescan(span: tuple[int, int]) -> None:
            start, stop = span
            picks = np.arange(start, start + round_up(stop - start, 4)).clip(max=stop - 1)
            queries = own.queries[rows[picks]], own.query_offsets[rows[picks]], centres[picks]
            lanes = np.full((len(picks), LANES), UNSEEN, np.int32)
            self._encoding.kernels.scan_apart(*queries, *targets, float(radius), lanes)
            least[start:stop] = lanes[: stop - start].min(axis=1)

        threads.run(rescan, threads.spans(len(rows), _ROWS_PER_RESCAN), self._threads)
        return self._encoding.distances(least)

    def _scan(self, groups_of_a: np.ndarray, groups_of_b: np.ndarray) -> None:
        """Fills in the two nearest groups of each row."""
        a, b = self._sets
        panels, offsets = transposed(b.panels), transposed(b.target_offsets.reshape(-1, LANES))
        # At least two groups, even if one is padding. Each thread takes its spans in rising order.
        spans = _tapering_spans(max(round_up(a.count, LANES), 2 * LANES), self._threads)
        count = min(self._threads, len(spans))
        waiting = deque([*spans, *[None] * count])
        rankings = aligned((count, len(panels), 4, LANES), np.int32)

        def work(by_target: np.ndarray) -> None:
            by_target.fill(UNSEEN)
            for start, stop in iter(waiting.popleft, None):
                by_query = scratch("search rankings", (stop - start, 4, LANES), np.int32)
                by_query.fill(UNSEEN)
                queries = a.queries[start:stop], a.query_offsets[start:stop]
                self._encoding.kernels.scan(*queries, start // LANES, panels, offsets, by_query, by_target)
                pick_groups(by_query, groups_of_a[start:stop])

        threads.run(work, list(rankings))
        in_order = rankings.reshape(count, -1, LANES, 4, LANES).transpose(1, 4, 2, 3, 0)
        pick_groups(np.ascontiguousarray(in_order).reshape(-1, 4, count), groups_of_b)


def _tapering_spans(count: int, workers: int) -> list[tuple[int, int]]:
    """Spans that shrink towards the end, so that all threads finish together."""
    stops, others = [0], workers - 1
    while left := count - stops[-1]:
        size = min(round_up(left // (2 * others + 1) + 1, _FEWEST_ROWS), _MOST_ROWS, left)
        stops.append(stops[-1] + size)
    return list(pairwise(stops))
