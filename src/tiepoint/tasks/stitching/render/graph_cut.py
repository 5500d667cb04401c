"""The minimum cut of a grid.

Boykov and Kolmogorov, "An experimental comparison of min-cut/max-flow algorithms for energy minimization in
vision", 2004. Two search trees grow from the two sides; where they touch, flow is pushed along the path, and
the cells that this cuts off look for new parents. Here the terminals are cells that are fixed to their side.
"""

import numpy as np

from tiepoint.compute.kernel import kernel

FREE, SOURCE, SINK = 0, 1, 2
_FIXED, _ORPHAN = 4, 5  # in place of the direction to a parent
_SIDE, _PARENT, _STAMP, _DEPTH, _QUEUED = range(5)  # what is kept of each cell


def minimum_cut(costs: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """(H, W) bool: the cells on the source's side.

    Args:
        costs: whole numbers; a cut between two neighbours costs their sum. 0 is no cell.
        sides: `FREE`, or the side that a cell is fixed to.
    """
    costs, sides = np.pad(costs.astype(np.int32), 1), np.pad(sides, 1)
    cells = np.zeros((costs.size, 5), np.int32)
    cells[:, _SIDE] = (sides * (costs > 0)).ravel()
    steps = np.array([1, -1, costs.shape[1], -costs.shape[1]])  # the opposite of direction d is d ^ 1
    room, queues = np.zeros((costs.size, 4), np.int32), np.empty((2, costs.size), np.int32)
    _flow(costs.ravel(), steps, room, cells, queues[0], queues[1])
    return cells[:, _SIDE].reshape(costs.shape)[1:-1, 1:-1] == SOURCE


@kernel(inline=True)
def _inflow(room: np.ndarray, cell: int, neighbour: int, direction: int, side: int) -> int:
    """The room on the edge by which `neighbour`, in `direction`, would be the parent of `cell`."""
    return room[neighbour, direction ^ 1] if side == SOURCE else room[cell, direction]


@kernel(inline=True)
def _enqueue(cells: np.ndarray, active: np.ndarray, tail: int, cell: int) -> int:
    if cells[cell, _QUEUED]:
        return tail
    cells[cell, _QUEUED], active[tail] = 1, cell
    return tail + 1 if tail + 1 < len(active) else 0


@kernel
def _flow(
    costs: np.ndarray,
    steps: np.ndarray,
    room: np.ndarray,
    cells: np.ndarray,
    active: np.ndarray,
    orphans: np.ndarray,
) -> None:
    head = tail = time = 0
    for cell in range(len(costs)):
        if costs[cell]:
            cells[cell, _PARENT] = _FIXED
            for d in range(4):
                other = cell + steps[d]
                if costs[other]:
                    room[cell, d] = costs[cell] + costs[other]
                    if cells[cell, _SIDE] and cells[cell, _SIDE] != cells[other, _SIDE]:
                        tail = _enqueue(cells, active, tail, cell)
    while head != tail:
        cell = int(active[head])
        side, bridge = cells[cell, _SIDE], -1
        for d in range(4 if side else 0):
            other = cell + steps[d]
            if cells[other, _SIDE] == side or not _inflow(room, other, cell, d ^ 1, side):
                continue
            if cells[other, _SIDE]:
                bridge = d
                break
            cells[other, _SIDE], cells[other, _PARENT] = side, d ^ 1
            cells[other, _STAMP], cells[other, _DEPTH] = cells[cell, _STAMP], cells[cell, _DEPTH] + 1
            tail = _enqueue(cells, active, tail, other)
        if bridge < 0:
            cells[cell, _QUEUED], head = 0, head + 1 if head + 1 < len(active) else 0
            continue
        if side == SINK:
            cell, bridge = cell + steps[bridge], bridge ^ 1
        time += 1
        tail = _adopt(
            steps, room, cells, orphans, _push(steps, room, cells, orphans, cell, bridge), time, active, tail
        )


@kernel(inner=True)
def _push(
    steps: np.ndarray, room: np.ndarray, cells: np.ndarray, orphans: np.ndarray, start: int, bridge: int
) -> int:
    """Fills the path through the edge from `start`, a source cell. Returns how many orphans that made."""
    end, amount, count = start + steps[bridge], room[start, bridge], 0
    for side in (SOURCE, SINK):
        cell = start if side == SOURCE else end
        while cells[cell, _PARENT] != _FIXED:
            d = cells[cell, _PARENT]
            amount = min(amount, _inflow(room, cell, cell + steps[d], d, side))
            cell += steps[d]
    room[start, bridge] -= amount
    room[end, bridge ^ 1] += amount
    for side in (SOURCE, SINK):
        cell, upwards = (start if side == SOURCE else end), amount if side == SINK else -amount
        while cells[cell, _PARENT] != _FIXED:
            d = cells[cell, _PARENT]
            parent = cell + steps[d]
            room[cell, d] -= upwards
            room[parent, d ^ 1] += upwards
            if not _inflow(room, cell, parent, d, side):
                cells[cell, _PARENT], orphans[count] = _ORPHAN, cell
                count += 1
            cell = parent
    return count


@kernel(inner=True)
def _adopt(
    steps: np.ndarray,
    room: np.ndarray,
    cells: np.ndarray,
    orphans: np.ndarray,
    count: int,
    time: int,
    active: np.ndarray,
    tail: int,
) -> int:
    """Gives each orphan the parent that is nearest to a fixed cell, or frees it. Returns the queue's tail."""
    while count:
        count -= 1
        cell = orphans[count]
        side, best, nearest = cells[cell, _SIDE], _ORPHAN, len(cells)
        for d in range(4):
            other = cell + steps[d]
            if cells[other, _SIDE] == side and _inflow(room, cell, other, d, side):
                depth = _depth(steps, cells, other, time)
                if depth < nearest:
                    best, nearest = d, depth
        if best != _ORPHAN:
            cells[cell, _PARENT], cells[cell, _STAMP], cells[cell, _DEPTH] = best, time, nearest + 1
            continue
        cells[cell, _SIDE] = FREE
        for d in range(4):
            other = cell + steps[d]
            if cells[other, _SIDE] == side:
                if _inflow(room, cell, other, d, side):
                    tail = _enqueue(cells, active, tail, other)
                if cells[other, _PARENT] == d ^ 1:
                    cells[other, _PARENT], orphans[count] = _ORPHAN, other
                    count += 1
    return tail


@kernel(inline=True)
def _depth(steps: np.ndarray, cells: np.ndarray, start: int, time: int) -> int:
    """The steps from a cell to a fixed one, or a huge number if its line ends in an orphan."""
    cell, depth = start, 0
    while cells[cell, _STAMP] != time and cells[cell, _PARENT] != _FIXED:
        d = cells[cell, _PARENT]
        if d == _ORPHAN:
            return len(cells)
        cell, depth = cell + steps[d], depth + 1
    depth += cells[cell, _DEPTH]
    end, cell, remaining = cell, start, depth
    while cell != end:  # so that this round's other searches stop here
        cells[cell, _STAMP], cells[cell, _DEPTH] = time, remaining
        cell, remaining = cell + steps[cells[cell, _PARENT]], remaining - 1
    return depth
