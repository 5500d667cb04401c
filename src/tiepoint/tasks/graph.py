"""Images as nodes, and their overlaps or verified pairs as edges."""

from collections.abc import Iterable, Sequence

import numpy as np


def label_groups(count: int, edges: Iterable[tuple[int, int]]) -> np.ndarray:
    """A label for each node, which connected ones share. They count from 0 in the order of the nodes."""
    from scipy.sparse import coo_array, csgraph

    ends = np.array(list(edges), int).reshape(-1, 2)
    graph = coo_array((np.ones(len(ends)), ends.T), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def connected(count: int, edges: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The groups of two nodes or more, largest first."""
    labels = label_groups(count, edges)
    groups = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    return sorted((group.tolist() for group in groups if len(group) > 1), key=len, reverse=True)


def strongest_tree(
    ends: np.ndarray, strengths: Sequence[float] | np.ndarray, root: int
) -> list[tuple[int, bool]]:
    """The maximum spanning tree of (P, 2) edges from a root: each edge, and whether its second end is new."""
    from scipy.sparse import coo_array, csgraph

    order = np.argsort(-np.asarray(strengths), kind="stable")
    ranks = coo_array((order.argsort() + 1, ends.T), (ends.max() + 1,) * 2)  # 0 would be no edge
    tree = csgraph.breadth_first_tree(csgraph.minimum_spanning_tree(ranks), root, directed=False).tocsr()
    nodes, parents = csgraph.breadth_first_order(tree, root)
    edges = order[np.asarray(tree[parents[nodes[1:]], nodes[1:]], int).ravel() - 1]
    return list(zip(edges.tolist(), (ends[edges, 1] == nodes[1:]).tolist(), strict=True))
