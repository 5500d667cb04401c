"""Guided matching: a second search, once verified matches say where to look.

A keypoint's partner must lie where the nearest verified match sends it, agree with that match's local map,
and obey the model. So few candidates remain that a resemblance too weak for the ratio test is enough.
These matches come from the model, and so must never be counted as evidence for it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load
from tiepoint.compute.sorting import ascending
from tiepoint.compute.vector import LANES, bits, lowest_bit, min_lanes, select, splat
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.verification.filters.affine import FRAME_TOLERANCE, local_maps, padded_columns

# The search radius: pixels, plus this share of the way from the verified match.
_SLACK, _DRIFT = 3.0, 0.25
_WIDEST = 40.0  # pixels
_CANDIDATES = 16  # for each keypoint on average; a limit on memory that real scenes stay far under
_BINS = 1024
_RESEMBLANCE = 0.8  # of the typical distance between unrelated descriptors


def guided_matches(
    a: Features,
    b: Features,
    free: Sequence[np.ndarray],
    anchors: tuple[Keypoints, Keypoints],
    obeys: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Matches:
    """One-to-one matches among the rows `free` of each side.

    Args:
        anchors: the verified matches, as their keypoints in a and in b.
        obeys: which of the pairs of (K, 2) positions the model allows.
    """
    rows_a, rows_b = free[0], free[1][ascending(b.keypoints.xy[:, 0].take(free[1]))]
    if not (len(rows_a) and len(rows_b) and len(anchors[0])):
        return Matches(np.empty((0, 2), int), np.empty(0))
    sources, targets = a.keypoints[rows_a], b.keypoints[rows_b]
    nearest = nearest_points(anchors[0].xy, sources.xy)
    # One line for each coordinate: NumPy is slow on thousands of 2×2 products.
    by_x, by_y = local_maps(*anchors).transpose(2, 1, 0).take(nearest, axis=2)
    (dx, dy), (upper, lower) = (
        (sources.xy - anchors[0].xy.take(nearest, axis=0)).T,
        sources.frames.transpose(1, 2, 0),
    )
    way, frames = by_x * dx + by_y * dy, by_x[:, None] * upper + by_y[:, None] * lower
    radii = np.minimum(_SLACK + _DRIFT * np.hypot(*way), _WIDEST)
    wanted = np.vstack([anchors[1].xy.take(nearest, axis=0).T + way, *frames, radii]).T
    windows = _windows(targets.xy[:, 0], wanted[:, 0] - radii, wanted[:, 0] + radii)
    pairs = np.empty((_CANDIDATES * len(sources), 2), np.int64)
    table = padded_columns(np.hstack([targets.xy, targets.frames.reshape(-1, 4)]))
    pairs = pairs[: _search(table, wanted.astype(np.float32, order="C"), windows, pairs)]
    i, j = pairs[obeys(sources.xy[pairs[:, 0]], targets.xy[pairs[:, 1]])].T
    i, j = rows_a[i], rows_b[j]

    distances = _distances(a, b, i, j) / max(typical_distance(a, b), 1e-30)
    best = np.argsort(distances, kind="stable")[: np.count_nonzero(distances < _RESEMBLANCE)]
    for side in (i, j):
        best = best[np.sort(np.unique(side[best], return_index=True)[1])]
    return Matches(np.stack([i[best], j[best]], 1), np.zeros(len(best)))


def nearest_points(among: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """For each of the positions `xy`, the row of the closest one in `among`."""
    order = ascending(among[:, 0])
    table, rows = (
        padded_columns(np.column_stack([among.take(order, axis=0), order])),
        np.empty(len(xy), np.int64),
    )
    starts = _windows(table[0, : len(among)], xy[:, 0], xy[:, 0])[:, 0].clip(max=len(among) - 1)
    _nearest_points(table, xy.astype(np.float32), starts, rows)
    return rows


def _windows(rising: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(N, 2) spans of `rising` that cover each range. A table is quicker than a search for each."""
    edges = np.linspace(rising[0], rising[-1] + 1, _BINS, dtype=np.float64)
    table = np.r_[0, rising.searchsorted(edges), len(rising)]
    bins = (np.stack([low, high], 1) - edges[0]) / max(edges[1] - edges[0], 1e-30) + (0.99, 2.01)
    return table.take(np.nan_to_num(bins).clip(0, _BINS + 1).astype(np.intp))


def typical_distance(a: Features, b: Features) -> float:
    """The median Euclidean distance between descriptors that have nothing to do with each other."""
    rng = np.random.default_rng(0)
    return float(np.median(_distances(a, b, rng.integers(len(a), size=128), rng.integers(len(b), size=128))))


def _distances(a: Features, b: Features, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    x, y = a.descriptors.take(i, axis=0), b.descriptors.take(j, axis=0)
    if a.metric == "hamming":
        return np.sqrt(np.bitwise_count(x ^ y).sum(1))
    difference = np.subtract(x, y, dtype=np.float32)
    return np.sqrt(np.einsum("nd,nd->n", difference, difference))


@kernel
def _nearest_points(table: np.ndarray, points: np.ndarray, starts: np.ndarray, nearest: np.ndarray) -> None:
    """`table` has x, rising, then y and the row. A search spreads from `starts` until x alone is too far."""
    n = table.shape[1]
    for i in range(len(points)):
        best, where, x = splat(np.inf), splat(0.0), points[i, 0]
        for step in (LANES, -LANES):
            j = starts[i] // LANES * LANES + min(step, 0)
            while 0 <= j < n:
                dx, dy, row = load(table, j) - x, load(table, n + j) - points[i, 1], load(table, 2 * n + j)
                squared = dx * dx + dy * dy
                closer = (squared < best) | ((squared == best) & (row < where))
                best, where = select(closer, squared, best), select(closer, row, where)
                beyond = table[0, j + LANES - 1] - x if step > 0 else x - table[0, j]
                if beyond > 0 and bits(splat(beyond * beyond) > best):
                    break
                j += step
        nearest[i] = min_lanes(select(best == min_lanes(best), where, n))


@kernel
def _search(table: np.ndarray, wanted: np.ndarray, windows: np.ndarray, pairs: np.ndarray) -> int:
    """Lists the columns of `table` whose position and frame are near those of each row of `wanted`."""
    n, count = table.shape[1], 0
    for i in range(len(wanted)):
        size = wanted[i, 2] ** 2 + wanted[i, 3] ** 2 + wanted[i, 4] ** 2 + wanted[i, 5] ** 2
        for j in range(windows[i, 0] // LANES * LANES, windows[i, 1], LANES):
            dx, dy = load(table, j) - wanted[i, 0], load(table, n + j) - wanted[i, 1]
            misfit = splat(0.0)
            for k in range(2, 6):
                difference = load(table, k * n + j) - wanted[i, k]
                misfit += difference * difference
            hits = bits((dx * dx + dy * dy < wanted[i, 6] ** 2) & (misfit < FRAME_TOLERANCE**2 * size))
            while hits and count < len(pairs):
                pairs[count, 0], pairs[count, 1] = i, j + lowest_bit(hits)
                hits &= hits - 1
                count += 1
    return count
