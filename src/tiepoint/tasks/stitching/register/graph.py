"""Images as nodes, and their overlaps as edges."""

from collections.abc import Iterable, Sequence

import numpy as np


def label_groups(count: int, edges: Iterable[tuple[int, int]]) -> np.ndarray:
    """For each node, the lowest node that it is connected to."""
    labels = np.arange(count)
    for a, b in edges:
        if labels[a] != labels[b]:
            labels[labels == max(labels[a], labels[b])] = min(labels[a], labels[b])
    return labels


def connected(count: int, edges: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The groups of two nodes or more, largest first."""
    labels = label_groups(count, edges)
    groups = [np.flatnonzero(labels == first).tolist() for first in np.unique(labels)]
    return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)


def strongest_tree(
    ends: np.ndarray, strengths: Sequence[float] | np.ndarray, root: int
) -> list[tuple[int, bool]]:
    """Prim's spanning tree of (P, 2) edges: each edge in turn, and whether its second end is the new one."""
    reached, steps = np.arange(ends.max() + 1) == root, []
    while (leaving := reached[ends[:, 0]] != reached[ends[:, 1]]).any():
        edge = int(np.where(leaving, strengths, -np.inf).argmax())
        steps.append((edge, bool(reached[ends[edge, 0]])))
        reached[ends[edge]] = True
    return steps
