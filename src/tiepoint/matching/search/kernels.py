"""Brute-force search as a matrix product that keeps only minima.

A distance is an int32: a query's offset, plus a target's offset, plus the steps of an `Accumulation`.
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
from tiepoint.compute.unroll import unrolled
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
from tiepoint.matching.search.steps import Accumulation

BLOCK = LANES * LANES
FAR = 2**30  # the offset of padding, and more than any true distance; as a float it is 2
UNSEEN = 2**31 - 1
RANKING = 4 * LANES
# A tile of queries by panels stays in registers, of which wide vectors have twice as many.
_ROWS, _PANELS = 4, LANES // 4
_CELLS = _ROWS * _PANELS
_TILE, _STRIP = _CELLS * LANES, _PANELS * LANES


class Kernels(NamedTuple):
    """The search for one kind of distance."""

    scan: Callable[..., None]
    resolve: Callable[..., None]
    scan_apart: Callable[..., None]
    complete_squares: Callable[..., None]


@kernel(inline=True)
def push_rank(rankings: np.ndarray, at: int, distance: Vector, group: Vector) -> None:
    """Groups arrive in rising order, so that a tie goes to the lowest."""
    first, second = load(rankings, at), load(rankings, at + LANES)
    first_group, second_group = load(rankings, at + 2 * LANES), load(rankings, at + 3 * LANES)
    wins = distance < first
    store(rankings, at, vmin(first, distance))
    store(rankings, at + LANES, vmin(second, vmax(first, distance)))
    store(rankings, at + 2 * LANES, select(wins, group, first_group))
    store(rankings, at + 3 * LANES, select(wins, first_group, select(distance < second, group, second_group)))


@kernel(inline=True)
def _keep_minima(n: int, tile: np.ndarray, row: int, of_query: np.ndarray, of_target: np.ndarray) -> None:
    distance, i, j = load(tile, n * LANES), (row + n // _PANELS) * LANES, n % _PANELS * LANES
    store(of_query, i, vmin(load(of_query, i), distance))
    store(of_target, j, vmin(load(of_target, j), distance))


@kernel(inline=True)
def _keep_apart(
    n: int,
    tile: np.ndarray,
    row: int,
    panel: int,
    centres: np.ndarray,
    places: np.ndarray,
    radius: float,
    least: np.ndarray,
) -> None:
    i, j = row + n // _PANELS, panel + n % _PANELS
    dx = load(places, 2 * j * LANES) - item(centres, 2 * i)
    dy = load(places, (2 * j + 1) * LANES) - item(centres, 2 * i + 1)
    distance = select(dx * dx + dy * dy < radius * radius, UNSEEN, load(tile, n * LANES))
    store(least, i * LANES, vmin(load(least, i * LANES), distance))


@kernel
def pick_groups(rankings: np.ndarray, groups: np.ndarray) -> None:
    """From rankings (N, 4, K), the two nearest groups (N, 2), the lower number first."""
    slots = 2 * rankings.shape[2]
    for row in range(len(groups)):
        first = second = UNSEEN << 32
        for at in range(2 * row * slots, (2 * row + 1) * slots):
            key = np.int64(item(rankings, at)) << 32 | item(rankings, at + slots)
            first, second = min(first, key), min(second, max(first, key))
        groups[row, 0] = min(first & UNSEEN, second & UNSEEN)
        groups[row, 1] = max(first & UNSEEN, second & UNSEEN)


@functools.cache
def kernels_for(accumulation: Accumulation) -> Kernels:
    """The kernels for one kind of distance."""
    (step, weight, starts), stride = accumulation, accumulation.words
    stages, updates = len(starts), len(starts) * _CELLS

    @kernel(inline=True)
    def advance(
        total: Vector, queries: np.ndarray, row: int, panels: np.ndarray, panel: int, first: int, stage: int
    ) -> Vector:
        words, word = queries.shape[1], first + starts[stage]
        i, j = row * words + word, (panel * words + word) * LANES
        q0, q1 = splat(item(queries, i)), splat(item(queries, i + 1))
        return step(total, q0, q1, load(panels, j), load(panels, j + LANES), stage)

    @kernel(inline=True)
    def advance_cell(
        n: int, tile: np.ndarray, queries: np.ndarray, row: int, panels: np.ndarray, panel: int, word: int
    ) -> None:
        stage, cell = n // _CELLS, n % _CELLS
        row, panel = row + cell // _PANELS, panel + cell % _PANELS
        store(tile, cell * LANES, advance(load(tile, cell * LANES), queries, row, panels, panel, word, stage))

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
        # Starting from the offsets saves an addition, where no weight has to be applied first.
        for n in range(_CELLS):
            both = load(offsets, (panel + n % _PANELS) * LANES) + item(query_offsets, row + n // _PANELS)
            store(tile, n * LANES, both if weight == 1 else splat(0))
        for word in range(0, queries.shape[1], stride):
            unrolled(updates, advance_cell, (tile, queries, row, panels, panel, word))
        for n in range(_CELLS if weight != 1 else 0):
            total = weight * load(tile, n * LANES) + load(offsets, (panel + n % _PANELS) * LANES)
            store(tile, n * LANES, total + item(query_offsets, row + n // _PANELS))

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
                        unrolled(_CELLS, _keep_minima, (tile, row, of_query, of_target))
                    group = splat(first_group + start // LANES)
                    for p in range(_PANELS):
                        push_rank(by_target, (panel + p) * RANKING, load(of_target, p * LANES), group)
                for r in range(LANES):
                    push_rank(
                        by_query, (start + r) * RANKING, load(of_query, r * LANES), lane_numbers() + block
                    )

    @kernel
    def resolve(
        queries: np.ndarray,
        query_offsets: np.ndarray,
        panels: np.ndarray,
        offsets: np.ndarray,
        totals: np.ndarray,
        indices: np.ndarray,
    ) -> None:
        """Finds the two least distances and their targets, each (N, 2). `indices` holds their groups."""
        for row in range(len(totals)):
            low, high = item(indices, 2 * row), item(indices, 2 * row + 1)
            x = y = splat(0)
            for word in range(0, queries.shape[1], stride):
                for stage in range(stages):
                    x = advance(x, queries, row, panels, low, word, stage)
                    y = advance(y, queries, row, panels, high, word, stage)
            x = weight * x + load(offsets, low * LANES) + item(query_offsets, row)
            y = weight * y + load(offsets, high * LANES) + item(query_offsets, row)
            for place in range(2):
                least = min_lanes(vmin(x, y))
                lane = lowest_bit(bits(x == least) | bits(y == least) << LANES)
                index = (low if lane < LANES else high) * LANES + lane % LANES
                totals[row, place], indices[row, place] = least, index if least < FAR else -1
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
                unrolled(_CELLS, _keep_apart, (tile, row, panel, centres, places, radius, least))

    @kernel
    def complete_squares(
        panels: np.ndarray, flips: np.ndarray, query_offsets: np.ndarray, offsets: np.ndarray
    ) -> None:
        """Adds the offsets that make squared distances of a sum of steps S(q, t) = f(q) + g(t) - q · t.

        A query's words are a descriptor's, exclusive-or `flips`. S(x, x), S(x, 0), S(0, x) and S(0, 0)
        together give |x|², f(x) and g(x), whatever the step.
        """
        zero, q0, q1, words = splat(0), splat(flips[0]), splat(flips[1]), panels.shape[1]
        for panel in range(len(panels)):
            both = as_query = as_target = neither = zero
            for word in range(panel * words, (panel + 1) * words, stride):
                for stage in range(stages):
                    at = (word + starts[stage]) * LANES
                    x0, x1 = load(panels, at), load(panels, at + LANES)
                    both = step(both, x0 ^ q0, x1 ^ q1, x0, x1, stage)
                    as_query = step(as_query, x0 ^ q0, x1 ^ q1, zero, zero, stage)
                    as_target = step(as_target, q0, q1, x0, x1, stage)
                    neither = step(neither, q0, q1, zero, zero, stage)
            lean, at = as_target - as_query + neither, panel * LANES
            store(query_offsets, at, load(query_offsets, at) - both + lean)
            store(offsets, at, load(offsets, at) - both - lean)

    return Kernels(scan, resolve, scan_apart, complete_squares)
