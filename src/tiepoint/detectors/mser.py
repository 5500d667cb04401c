"""Maximally stable extremal regions (Matas, Chum, Urban and Pajdla 2002).

An extremal region is a component of the pixels darker, or brighter, than a level i. It is maximally stable
where its variation (|R(i + Δ)| - |R(i - Δ)|) / |R(i)| has a local minimum. Here the levels are 256 over the
image's own span, so that gain and depth do not matter. A region that lasts for several levels is judged at
the middle one, and R(i - Δ) is its largest part. The score is the steepness of the region's outline, in
levels per pixel of movement, times a power of its area.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.kernel import kernel
from tiepoint.detectors.blocks.regions import RegionDetector, Regions
from tiepoint.imaging.binary.byte_pyramid import quantise
from tiepoint.imaging.regions.components import NONE, ComponentTree, component_tree
from tiepoint.imaging.regions.links import LEVELS
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import integer, number

_SIZE_POWER = 0.9  # at 1/2, size would not count in the score; but larger regions are found again more often


@dataclass(frozen=True, kw_only=True)
class Mser(RegionDetector):
    """Dark and bright regions with sharp outlines.

    Attributes:
        delta: Δ, in 255ths of the image's span.
        variation: the largest that is kept. The default is high, so that `max_features` decides.
    """

    name = "mser"
    delta: int = integer(3, 1, LEVELS // 2)
    variation: float = number(2.0, 0)

    def _find(self, space: PreparedImage) -> list[Regions]:
        grey = np.empty(space.grey.shape, np.uint8)
        quantise(space.grey, grey.reshape(-1), 0, space.size[0])
        return threads.run(lambda sign: self._stable(grey if sign < 0 else ~grey, sign), (-1, 1))

    def _stable(self, grey: np.ndarray, sign: int) -> Regions:
        tree = extremal_regions(grey, self.min_area // 2)
        areas, spans = tree.moments[:, 0].copy(), np.empty(len(tree.levels), np.float32)
        growth = np.empty_like(spans)
        _measure(tree.levels, tree.parents, tree.heirs, areas, int(self.delta), growth, spans)
        areas = areas.astype(np.float32)
        variations = np.append(growth / areas, np.float32(np.inf))  # for `NONE`
        own = variations[:-1]
        stable = (own <= self.variation) & (own <= variations[tree.parents]) & (own < variations[tree.heirs])
        scores = (2 * self.delta + spans) * areas**_SIZE_POWER / (growth + np.sqrt(areas)) / LEVELS
        return self._choose(tree, np.where(stable, scores, 0).astype(np.float32), sign)


def extremal_regions(grey: np.ndarray, least: int) -> ComponentTree:
    """The tree of the dark regions of a uint8 image."""
    return component_tree(np.maximum(grey[1:], grey[:-1]), np.maximum(grey[:, 1:], grey[:, :-1]), least)


@kernel
def _measure(
    levels: np.ndarray,
    parents: np.ndarray,
    heirs: np.ndarray,
    areas: np.ndarray,
    delta: int,
    growth: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fills in |R(i + Δ)| - |R(i - Δ)| and the number of levels for which each node lasts."""
    for node in range(len(levels)):
        end = LEVELS if parents[node] == NONE else levels[parents[node]]
        middle = (levels[node] + end - 1) // 2
        above = below = node
        while parents[above] != NONE and levels[parents[above]] <= middle + delta:
            above = parents[above]
        while below != NONE and levels[below] > middle - delta:
            below = heirs[below]
        growth[node], spans[node] = areas[above] - (0 if below == NONE else areas[below]), end - levels[node]
