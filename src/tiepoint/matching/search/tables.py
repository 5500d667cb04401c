"""The scan over bit strings for x86 processors that cannot count the bits of a vector.

There, one instruction looks up a vector of nibbles in a table of sixteen bytes. With a target in each byte
and the table of the distances from a query's nibble, that and one addition compare four bits of every target
(after André, Kermarrec and Le Scouarnec, "Cache locality is not enough", VLDB 2015).

Byte j of a vector's lane belongs to panel j of four. Counts grow in bytes, then in shorts.
"""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.pixels import RUN, min_shorts, pick_bytes, repeat_run
from tiepoint.compute.unroll import unrolled
from tiepoint.compute.vector import LANES, lane_numbers, splat, vmin
from tiepoint.matching.search.kernels import RANKING, push_rank

MOST_BYTES = 128
_ROWS, _VECTORS = 4, LANES // 4  # a tile is a few queries by a whole block
_CELLS = _ROWS * _VECTORS
_NIBBLES = 2 * MOST_BYTES
_STRETCH = 16  # bytes whose counts cannot overflow a byte
# For each byte, the distances from its lower and from its upper nibble to every nibble.
_TABLES = np.bitwise_count((np.arange(256)[:, None, None] >> [[0], [4]] & 15) ^ np.arange(RUN))


def scan(queries: np.ndarray, *others: np.ndarray | int) -> None:
    """Takes the place of `Kernels.scan`."""
    _scan(_TABLES, queries.view(np.uint8), *others)  # type: ignore[arg-type]


@kernel(inline=True)
def _count(
    n: int,
    counts: np.ndarray,
    tables: np.ndarray,
    queries: np.ndarray,
    row: int,
    byte: int,
    nibbles: np.ndarray,
) -> None:
    table = np.intp(item(queries, (row + n // _VECTORS) * queries.shape[1] + byte)) * 2 * RUN
    at = (2 * byte * _VECTORS + n % _VECTORS) * LANES
    lower = pick_bytes(repeat_run(tables, table), load(nibbles, at))
    upper = pick_bytes(repeat_run(tables, table + RUN), load(nibbles, at + _VECTORS * LANES))
    store(counts, n * LANES, load(counts, n * LANES) + lower + upper)


@kernel(inline=True)
def _carry(n: int, counts: np.ndarray, totals: np.ndarray) -> None:
    """Moves the even and the odd bytes of a count into two vectors of shorts."""
    count, at = load(counts, n * LANES), 2 * n * LANES
    store(totals, at, load(totals, at) + (count & 0x00FF00FF))
    store(totals, at + LANES, load(totals, at + LANES) + (count >> 8 & 0x00FF00FF))
    store(counts, n * LANES, splat(0))


@kernel(inline=True)
def _spread(
    panels: np.ndarray, offsets: np.ndarray, block: int, nibbles: np.ndarray, far: np.ndarray
) -> None:
    """Lays out a block's nibbles, and its offsets as shorts, where padding is still the farthest."""
    words = panels.shape[1]
    for vector in range(_VECTORS):
        first = block + 4 * vector
        for odd in range(2):
            lower, upper = load(offsets, (first + odd) * LANES), load(offsets, (first + odd + 2) * LANES)
            store(far, (2 * vector + odd) * LANES, lower >> 16 | upper)
        for word in range(words):
            for k in range(8):
                spread = splat(0)
                for j in range(4):
                    spread |= (load(panels, ((first + j) * words + word) * LANES) >> 4 * k & 15) << 8 * j
                store(nibbles, ((8 * word + k) * _VECTORS + vector) * LANES, spread)


@kernel
def _scan(
    tables: np.ndarray,
    queries: np.ndarray,
    query_offsets: np.ndarray,
    first_group: int,
    panels: np.ndarray,
    offsets: np.ndarray,
    by_query: np.ndarray,
    by_target: np.ndarray,
) -> None:
    nibbles, far = local((_NIBBLES, _VECTORS, LANES), np.int32), local((_VECTORS, 2, LANES), np.int32)
    counts, totals = local((_CELLS, LANES), np.int32), local((_CELLS, 2, LANES), np.int32)
    of_target, width = local((_VECTORS, 2, LANES), np.int32), queries.shape[1]
    for n in range(_CELLS):
        store(counts, n * LANES, splat(0))
    for block in range(0, len(panels), LANES):
        _spread(panels, offsets, block, nibbles, far)
        for start in range(0, len(queries), LANES):
            for k in range(2 * _VECTORS):
                store(of_target, k * LANES, splat(-1))
            for row in range(start, start + LANES, _ROWS):
                for r in range(_ROWS):
                    own = item(query_offsets, row + r)
                    for k in range(2 * _VECTORS):
                        store(totals, (2 * _VECTORS * r + k) * LANES, load(far, k * LANES) | own | own >> 16)
                for first in range(0, width, _STRETCH):
                    for byte in range(first, min(first + _STRETCH, width)):
                        unrolled(_CELLS, _count, (counts, tables, queries, row, byte, nibbles))
                    unrolled(_CELLS, _carry, (counts, totals))
                for r in range(_ROWS):
                    least = splat(-1)
                    for k in range(2 * _VECTORS):
                        total = load(totals, (2 * _VECTORS * r + k) * LANES)
                        store(of_target, k * LANES, min_shorts(load(of_target, k * LANES), total))
                        least = min_shorts(least, total)
                    push_rank(
                        by_query,
                        (row + r) * RANKING,
                        vmin(least & 0xFFFF, least >> 16),
                        lane_numbers() + block,
                    )
            group = splat(first_group + start // LANES)
            for k in range(2 * _VECTORS):
                panel, least = block + 4 * (k // 2) + k % 2, load(of_target, k * LANES)
                push_rank(by_target, panel * RANKING, least & 0xFFFF, group)
                push_rank(by_target, (panel + 2) * RANKING, least >> 16, group)
