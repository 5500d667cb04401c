"""What the detectors of regions share: from scored nodes of a component tree to ellipses and masks."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.core.errors import check_count
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.memory_limit import check_memory
from tiepoint.imaging.regions.components import NONE, ComponentTree
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Detector, integer, number

THINNEST = 0.75  # deviation across a region, in pixels; a thinner one's shape is that of the pixel grid
_BYTES_A_PIXEL = 35  # of a photograph's component trees; noise needs more


@dataclass(frozen=True, eq=False)
class Regions:
    """The regions of one component tree.

    A region holds the pixels that have joined by its level, and whose branches have places in its run.

    Attributes:
        keypoints: the ellipses with the regions' moments.
        extents: (N, 3) int32: each region's level, and the start and stop of its run of places.
        pixel_levels, pixel_branches, places: as in the `ComponentTree`.
        sign: -1 if the regions are darker than their surroundings, else 1.
    """

    keypoints: Keypoints
    extents: np.ndarray
    pixel_levels: np.ndarray
    pixel_branches: np.ndarray
    places: np.ndarray
    sign: int


@dataclass(frozen=True, kw_only=True)
class RegionDetector(Detector):
    """A detector of regions. Those that reach the edge of the image are left out.

    Attributes:
        min_area, max_area: a region's limits, in pixels.
        diversity: of two nested regions whose areas differ by less than this share, only the better is kept.
    """

    finds_regions = True
    min_area: int = integer(40, 2)
    max_area: int = 40_000
    diversity: float = number(0.2, 0, 1)
    upright: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_area", self.max_area, self.min_area)

    def detect(self, space: PreparedImage) -> Keypoints:
        """Every region, as the ellipse that has its moments."""
        return Keypoints.join([part.keypoints for part in self.regions(space)])

    def regions(self, space: PreparedImage) -> list[Regions]:
        """The regions with their pixels, found once for each image."""
        return space.derived(_found_by, self)

    @abstractmethod
    def _find(self, space: PreparedImage) -> list[Regions]: ...

    def _choose(self, tree: ComponentTree, scores: np.ndarray, sign: int) -> Regions:
        """The distinct regions among the nodes whose float32 score is positive."""
        areas, nodes = tree.moments[:, 0].copy(), np.flatnonzero(scores > 0)
        largest = min(self.max_area, tree.pixel_levels.size)
        nodes = nodes[(areas[nodes] >= self.min_area) & (areas[nodes] <= largest)]
        xy, frames, thickness = ellipses(tree.moments[nodes])
        rivals = np.zeros_like(scores)
        rivals[nodes] = np.where(thickness >= THINNEST, scores[nodes], 0)
        distinct = rivals > 0
        _drop_near_duplicates(nodes, tree.parents, areas, rivals, 1.0 - self.diversity, distinct)
        kept = distinct[nodes]
        nodes = nodes[kept]
        extents = np.stack([tree.levels[nodes], tree.firsts[nodes], tree.firsts[nodes] + areas[nodes]], 1)
        keypoints = Keypoints(xy[kept], frames[kept], scores[nodes])
        return Regions(
            keypoints, extents.astype(np.int32), tree.pixel_levels, tree.pixel_branches, tree.places, sign
        )


def _found_by(space: PreparedImage, detector: RegionDetector) -> list[Regions]:
    width, height = space.size
    check_memory(_BYTES_A_PIXEL * width * height, f"{detector.name} on {width:,} × {height:,} pixels")
    least = max(-(-detector.min_area // space.step**2), 2)
    most = max(detector.max_area // space.step**2, least)
    return replace(detector, min_area=least, max_area=most)._find(space)


def ellipses(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres, upright frames and least deviations, from (N, 6) moments. A disc's σ is its radius / √2."""
    x, y, xx, xy, yy = moments[:, 1:].T / moments[:, 0]
    xx, xy, yy = xx - x * x + 1 / 12, xy - x * y, yy - y * y + 1 / 12  # a pixel is a square, not a point
    first = np.sqrt(2 * xx)
    shear = 2 * xy / first
    frames = np.stack([first, np.zeros_like(x), shear, np.sqrt(2 * yy - shear**2)], 1).reshape(-1, 2, 2)
    return np.stack([x, y], 1), frames, np.sqrt((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy))


@kernel
def _drop_near_duplicates(
    nodes: np.ndarray,
    parents: np.ndarray,
    areas: np.ndarray,
    scores: np.ndarray,
    share: float,
    distinct: np.ndarray,
) -> None:
    for node in nodes:
        above = parents[node]
        while above != NONE and areas[node] > share * areas[above]:
            distinct[above if scores[above] <= scores[node] else node] = False
            above = parents[above]
