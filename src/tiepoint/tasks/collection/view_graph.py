"""The view graph, whose nodes are images and whose edges are verified pairs, and its connected components."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tiepoint.tasks.graph import connected, label_groups


class Link(NamedTuple):
    """The verdict on a pair of images, and the key under which the store keeps it."""

    a: int
    b: int
    key: str
    inliers: int  # 0 if refused
    significance: float


def components(count: int, links: Iterable[Link]) -> list[int]:
    """A label for each of `count` images, which those share that verified links connect."""
    return label_groups(count, (link[:2] for link in links if link.inliers)).tolist()


def supported_components(count: int, support: Mapping[tuple[int, int], float], least: float) -> list[int]:
    """Labels of components that merge whenever the `support` of the pairs between two adds up to `least`."""
    from scipy.sparse import csgraph, csr_array

    labels, ends = np.arange(count), np.array(list(support), int).reshape(-1, 2)
    while True:
        totals = csr_array((list(support.values()), np.sort(labels[ends]).T), (count, count), float)
        left, merged = csgraph.connected_components(totals >= least, directed=False)
        if left == count:
            return labels.tolist()
        count, labels = left, merged[labels]


def groups_of(count: int, links: Iterable[Link]) -> list[list[int]]:
    """The components of two or more images, largest first."""
    return connected(count, (link[:2] for link in links if link.inliers))
