"""The tree of the components that form as the links between pixels close, level by level.

A link at the larger of its two grey values gives the extremal regions of MSER, and one at the difference of
its two colours the clusters of MSCR. The image's outermost pixels are one component from the start, the
*outside*: what reaches them is cut off by the picture's edge, and so has no shape of its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.compute.buffers import aligned
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import prefetch
from tiepoint.imaging.regions.links import BRIDGES, FOLLOWERS, KINDS, LEVELS, SEEDS, schedule

NONE = -1
_LATEST, _DUE = 6, 7  # a branch's record holds its six moments, its last node, and the area that lists it
_NEVER = 1 << 62
_AHEAD = 16  # steps; a level's events lie far apart, so in a large image each misses the cache


@dataclass(frozen=True, eq=False)
class ComponentTree:
    """One node for each component at each level at which it changes. Children come before their parents.

    Attributes:
        levels: (N,) int32: the level at which each node forms. It lasts until its parent's.
        parents, heirs: (N,) int32: each node's parent and its largest child, or `NONE`.
        moments: (N, 6) int64: the sums of 1, x, y, x², xy and y². The outside's area is above H · W.
        firsts: (N,) int32: a node's branches are those whose places lie from here, as far as its area.
        pixel_levels, pixel_branches: (H, W): when each pixel joins a component, and by which branch.
        places: (B,) int32, for each branch.
    """

    levels: np.ndarray
    parents: np.ndarray
    heirs: np.ndarray
    moments: np.ndarray
    firsts: np.ndarray
    pixel_levels: np.ndarray
    pixel_branches: np.ndarray
    places: np.ndarray


def component_tree(down: np.ndarray, across: np.ndarray, least: int) -> ComponentTree:
    """The components of at least `least` pixels, from the uint8 levels of the links (see `schedule`)."""
    shape, plan = (len(across), down.shape[1]), schedule(down, across)
    counts = np.diff(plan.starts[: LEVELS * KINDS + 1]).reshape(LEVELS, KINDS)
    branches = int(counts[:, SEEDS].sum()) + 1
    most = int(np.minimum(counts.sum(1), len(plan.levels) // least + 1).sum())
    nodes, moments = np.empty((4, most), np.int32), np.empty((most, 6), np.int64)
    records, joins = aligned((branches, 8), np.int64), np.empty((branches, 3), np.uint32)
    roots, listed, places = np.empty((3, branches + 1), np.uint32)
    count = _grow(
        plan.events,
        plan.starts,
        plan.leaders,
        shape[1],
        least,
        records,
        roots,
        listed,
        joins,
        places,
        np.empty((counts.sum(1).max(), 2), np.uint32),
        nodes,
        moments,
    )
    levels, parents, heirs, owners = nodes[:, :count]
    places = places[:branches].astype(np.int32)
    pixels = plan.levels.reshape(shape), plan.leaders.reshape(shape)
    return ComponentTree(levels, parents, heirs, moments[:count], places[owners], *pixels, places)


@kernel(inline=True)
def _root(roots: np.ndarray, branch: int) -> int:
    root = roots[branch]  # one step is nearly always enough, and needs no test
    while roots[root] != root:
        root = roots[root]
        roots[branch] = root
    return root


@kernel(inline=True)
def _enlist(records: np.ndarray, branch: int, listed: np.ndarray, count: int) -> int:
    """Lists a branch that has changed, if it is large enough and not listed yet."""
    due = records[branch, _DUE]
    fresh = records[branch, 0] >= due
    listed[np.uint32(count)], records[branch, _DUE] = branch, _NEVER if fresh else due
    return count + fresh


@kernel(inline=True)
def _adopt(nodes: np.ndarray, moments: np.ndarray, parent: int, child: int) -> None:
    if child != NONE:
        nodes[1, child], heir = parent, nodes[2, parent]
        if heir == NONE or moments[child, 0] > moments[heir, 0]:
            nodes[2, parent] = child


@kernel
def _grow(
    events: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    width: int,
    least: int,
    records: np.ndarray,
    roots: np.ndarray,
    listed: np.ndarray,
    joins: np.ndarray,
    places: np.ndarray,
    pairs: np.ndarray,
    nodes: np.ndarray,
    moments: np.ndarray,
) -> int:
    """A union-find over branches, one for each seed. Each pixel's leader in `labels` becomes its branch."""
    for branch in range(len(records)):
        for k in range(6):
            records[branch, k] = 0
        records[branch, _LATEST], records[branch, _DUE] = NONE, least
        roots[branch], places[branch] = branch, 0
    records[0, 0] = len(labels) + 1
    branches, joined, count, per_row = 1, 0, 0, 1 / width
    for level in range(LEVELS):
        first, changed = level * KINDS, 0
        # Loops that look branches up are kept apart from those that change them, so that their loads overlap.
        waiting, last = 0, starts[first + BRIDGES] - 1
        for i in range(starts[first + SEEDS], starts[first + BRIDGES]):
            prefetch(labels, events[min(i + 3 * _AHEAD, last)])
            prefetch(labels, labels[events[min(i + 2 * _AHEAD, last)]])
            pixel = events[np.uint32(i)]
            if i < starts[first + FOLLOWERS]:
                root: Any = np.uint32(branches)
                branches += 1
            else:
                root = _root(roots, labels[labels[pixel]])
            labels[pixel] = root
            pairs[np.uint32(i - starts[first]), 0] = root
        for i in range(starts[first + SEEDS], starts[first + BRIDGES]):
            root = pairs[np.uint32(i - starts[first]), 0]
            pairs[np.uint32(waiting), 0], pairs[np.uint32(waiting), 1] = root, events[np.uint32(i)]
            waiting += root != 0
        for i in range(waiting):
            prefetch(records, 8 * pairs[min(i + _AHEAD, waiting - 1), 0])
            root, pixel = pairs[i, 0], pairs[i, 1]
            y = int((pixel + 0.5) * per_row)
            x = pixel - y * width
            records[root, 0] += 1
            records[root, 1] += x
            records[root, 2] += y
            records[root, 3] += x * x
            records[root, 4] += x * y
            records[root, 5] += y * y
            changed = _enlist(records, root, listed, changed)

        bridges = events[starts[first + BRIDGES] : starts[first + KINDS]]
        for i in range(len(bridges)):
            ahead = bridges[min(i + 2 * _AHEAD, len(bridges) - 1)]
            prefetch(labels, ahead >> 1)
            prefetch(labels, (ahead >> 1) - (width if ahead & 1 else 1))
            pixel, step = np.uint32(bridges[i] >> 1), width if bridges[i] & 1 else 1
            pairs[i, 0], pairs[i, 1] = roots[labels[pixel]], roots[labels[np.uint32(pixel - step)]]
        waiting = 0
        for i in range(len(bridges)):
            a, b = pairs[i, 0], pairs[i, 1]
            pairs[np.uint32(waiting), 0], pairs[np.uint32(waiting), 1] = a, b
            waiting += a != b
        for i in range(waiting):
            for side in range(2):
                ahead = pairs[min(i + _AHEAD, waiting - 1), side]
                prefetch(roots, ahead)
                prefetch(records, 8 * ahead)
            a, b = _root(roots, pairs[i, 0]), _root(roots, pairs[i, 1])
            if a != b:
                root, other = (a, b) if records[a, 0] >= records[b, 0] else (b, a)
                roots[other] = root
                joins[joined, 0], joins[joined, 1], joins[joined, 2] = other, root, records[root, 0]
                joined += 1
                for k in range(6):
                    records[root, k] += records[other, k]
                changed = _enlist(records, other, listed, _enlist(records, root, listed, changed))

        older = count
        for i in range(changed):
            own = listed[i]
            root, records[own, _DUE] = _root(roots, own), least
            if records[root, _LATEST] < older:
                nodes[0, count], nodes[1, count], nodes[2, count], nodes[3, count] = level, NONE, NONE, root
                for k in range(6):
                    moments[count, k] = records[root, k]
                _adopt(nodes, moments, count, records[root, _LATEST])
                records[root, _LATEST] = count
                count += 1
            if own != root:
                _adopt(nodes, moments, records[root, _LATEST], records[own, _LATEST])

    # A branch is placed after all that its root held when they joined, so a node's branches form one run.
    for i in range(joined - 1, -1, -1):
        places[joins[i, 0]] = places[joins[i, 1]] + joins[i, 2]
    return count
