"""Brute-force search as a matrix product that keeps only minima.

A distance is an int32: a query's offset, plus a target's offset, plus one `step` for each of their words.
Tracking two neighbours for every distance would cost a third as much as the products, and skipping most
of it by a threshold mispredicts too often. So `scan` has no branch on the data. It takes the minimum over
each *group* of `LANES` consecutive descriptors and ranks only groups. The two nearest neighbours lie in the
two nearest groups, where `resolve` finds them.

Targets come in *panels* of shape (words, LANES), one descriptor to a lane. A *ranking* is four vectors:
the least and second least distance, then their groups.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.vector import (
    LANES,
    Vector,
    bits,
    lane_numbers,
    lowest_bit,
    min_lanes,
    select,
    splat,
    vmax,
    vmin,
)

BLOCK = LANES * LANES
UNSEEN = 2**31 - 1
_RANKING = 4 * LANES
# A tile of queries by panels stays in registers, of which wide vectors have twice as many.
_ROWS, _PANELS = 4, LANES // 4
_TILE, _STRIP = _ROWS * _PANELS * LANES, _PANELS * LANES

Step = Callable[[Vector, Vector, Vector], Vector]


class Kernels(NamedTuple):
    """The search for one kind of distance."""

    scan: Callable[..., None]
    resolve: Callable[..., None]
    scan_apart: Callable[..., None]


@kernel(inline=True)
def _rank(rankings: np.ndarray, at: int, distance: Vector, group: Vector) -> None:
    """Groups arrive in rising order, so that a tie goes to the lowest."""
    first, second = load(rankings, at), load(rankings, at + LANES)
    first_group, second_group = load(rankings, at + 2 * LANES), load(rankings, at + 3 * LANES)
    wins = distance < first
    store(rankings, at, vmin(first, distance))
    store(rankings, at + LANES, vmin(second, vmax(first, distance)))
    store(rankings, at + 2 * LANES, select(wins, group, first_group))
    store(rankings, at + 3 * LANES, select(wins, first_group, select(distance < second, group, second_group)))


@functools.cache
def kernels_for(step: Step) -> Kernels:
    """The kernels whose distances add up `step(total, query word, target words)`."""

    @kernel(inline=True)
    def measure(
        queries: np.ndarray,
        query_offsets: np.ndarray,
        row: int,
        panels: np.ndarray,
        offsets: np.ndarray,
        panel: int,
        tile: np.ndarray,
    ) -> None:
        words = queries.shape[1]
        for n in range(_ROWS * _PANELS):
            r, p = n // _PANELS, n % _PANELS
            store(tile, n * LANES, load(offsets, (panel + p) * LANES) + item(query_offsets, row + r))
        for word in range(words):
            for n in range(_ROWS * _PANELS):
                query = splat(item(queries, (row + n // _PANELS) * words + word))
                target = load(panels, ((panel + n % _PANELS) * words + word) * LANES)
                store(tile, n * LANES, step(load(tile, n * LANES), query, target))

    @kernel
    def scan(
        queries: np.ndarray,
        query_offsets: np.ndarray,
        first_group: int,
        panels: np.ndarray,
        offsets: np.ndarray,
        by_query: np.ndarray,
        by_target: np.ndarray,
    ) -> None:
        """Ranks target groups for each query and lane, and query groups for each target.

        The targets are transposed in blocks: a group lies in one lane of `LANES` consecutive panels.
        """
        tile, of_query, of_target = local(_TILE, np.int32), local(BLOCK, np.int32), local(_STRIP, np.int32)
        for block in range(0, len(panels), LANES):
            for start in range(0, len(queries), LANES):
                for r in range(LANES):
                    store(of_query, r * LANES, splat(UNSEEN))
                for panel in range(block, block + LANES, _PANELS):
                    for p in range(_PANELS):
                        store(of_target, p * LANES, splat(UNSEEN))
                    for row in range(0, LANES, _ROWS):
                        measure(queries, query_offsets, start + row, panels, offsets, panel, tile)
                        for n in range(_ROWS * _PANELS):
                            distance = load(tile, n * LANES)
                            i, j = (row + n // _PANELS) * LANES, n % _PANELS * LANES
                            store(of_query, i, vmin(load(of_query, i), distance))
                            store(of_target, j, vmin(load(of_target, j), distance))
                    group = splat(first_group + start // LANES)
                    for p in range(_PANELS):
                        _rank(by_target, (panel + p) * _RANKING, load(of_target, p * LANES), group)
                for r in range(LANES):
                    _rank(by_query, (start + r) * _RANKING, load(of_query, r * LANES), lane_numbers() + block)

    @kernel
    def resolve(
        queries: np.ndarray,
        query_offsets: np.ndarray,
        panels: np.ndarray,
        offsets: np.ndarray,
        rankings: np.ndarray,
        found: np.ndarray,
    ) -> None:
        """From rankings (N, 4, K), fills `found` (N, 2, 2) with two distances, then their targets."""
        words, slots = queries.shape[1], 2 * rankings.shape[2]
        for row in range(len(found)):
            first = second = UNSEEN << 32
            for at in range(2 * row * slots, (2 * row + 1) * slots):
                key = np.int64(item(rankings, at)) << 32 | item(rankings, at + slots)
                first, second = min(first, key), min(second, max(first, key))
            low, high = min(first & UNSEEN, second & UNSEEN), max(first & UNSEEN, second & UNSEEN)
            x = load(offsets, low * LANES) + item(query_offsets, row)
            y = load(offsets, high * LANES) + item(query_offsets, row)
            for word in range(words):
                query = splat(item(queries, row * words + word))
                x = step(x, query, load(panels, (low * words + word) * LANES))
                y = step(y, query, load(panels, (high * words + word) * LANES))
            for place in range(2):
                least = min_lanes(vmin(x, y))
                lane = lowest_bit(bits(x == least) | bits(y == least) << LANES)
                found[row, 0, place] = least
                found[row, 1, place] = (low if lane < LANES else high) * LANES + lane % LANES
                x = select(lane_numbers() == lane, UNSEEN, x)
                y = select(lane_numbers() == lane - LANES, UNSEEN, y)

    @kernel
    def scan_apart(
        queries: np.ndarray,
        query_offsets: np.ndarray,
        centres: np.ndarray,
        panels: np.ndarray,
        offsets: np.ndarray,
        places: np.ndarray,
        radius: float,
        least: np.ndarray,
    ) -> None:
        """Lowers `least` (N, LANES) to the distances of targets at least `radius` from a query's centre."""
        tile = local(_TILE, np.int32)
        for panel in range(0, len(panels), _PANELS):
            for row in range(0, len(queries), _ROWS):
                measure(queries, query_offsets, row, panels, offsets, panel, tile)
                for n in range(_ROWS * _PANELS):
                    i, j = row + n // _PANELS, panel + n % _PANELS
                    dx = load(places, 2 * j * LANES) - item(centres, 2 * i)
                    dy = load(places, (2 * j + 1) * LANES) - item(centres, 2 * i + 1)
                    distance = select(dx * dx + dy * dy < radius * radius, UNSEEN, load(tile, n * LANES))
                    store(least, i * LANES, vmin(load(least, i * LANES), distance))

    return Kernels(scan, resolve, scan_apart)
