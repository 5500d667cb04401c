"""The a-contrario test for areas: how many blocks peak where a model puts them, and how many would by chance?

Under a false model, a block's peak lies anywhere in reach. So k of n blocks within a radius of their expected
places have a binomial probability. Blocks are taken in the order of their peaks' margins, which does not
depend on where the peaks lie. Blank blocks then count neither way, and nor do those on a rim or a long edge,
which fit as well anywhere along it.
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.geometry.acceptance import AREAS
from tiepoint.matching.areas.blocks import REACH, BlockMatches
from tiepoint.matching.areas.overlap import CommonArea, Level

# Blocks are disjoint, and so independent. After the usual size come coarse structure, fine, and fine in noise.
_LEVELS = Level(224, 16, 16), Level(112, 16, 16), Level(512, 16, 16), Level(900, 40, 40, 100)
_RADII = np.array([0.7, 1.3, 2.0, 3.0])  # samples; the wider ones allow for deformation
_NEAR = 2.0
_DISTINCT = 0.1  # a peak's margin, as a share of its height
_AS_STRONG = 0.6  # of the agreeing blocks' contrast


class AreaEvidence(NamedTuple):
    """What some blocks say about a model.

    Attributes:
        agrees: (N,) bool, the blocks with a distinct peak near their expected place.
        significance: -log10 of the probability of so much agreement by chance.
    """

    blocks: BlockMatches
    agrees: np.ndarray
    significance: float

    @classmethod
    def of(cls, blocks: BlockMatches) -> "AreaEvidence":
        """Of disjoint blocks."""
        distinct, distances = blocks.margins > _DISTINCT * blocks.peaks + 1e-3, blocks.distances
        ranked = distances[distinct][np.argsort(-blocks.margins[distinct], kind="stable")]
        chances = math.pi * _RADII**2 / (2 * REACH - 1) ** 2
        hits = (ranked < _RADII[:, None]).cumsum(1)
        return cls(blocks, distinct & (distances < _NEAR), _significance(hits, chances))

    @property
    def share(self) -> float:
        """Of the blocks that could have agreed, those that do. They have as much contrast, in both images."""
        if not self.agrees.any():
            return 0.0
        blocks = self.blocks
        strong = (blocks.contrast > _AS_STRONG * np.median(blocks.contrast[self.agrees], axis=0)).all(1)
        edges = ~self.agrees & (blocks.margins < _DISTINCT * blocks.peaks) & (blocks.peaks > 0.5)
        return float(self.agrees.sum() / np.count_nonzero(self.agrees | (strong & ~edges)))

    @property
    def correlation(self) -> float:
        """The typical peak of the blocks that agree."""
        return float(np.median(self.blocks.peaks[self.agrees])) if self.agrees.any() else 0.0


def weigh_areas(common: CommonArea, enough: float = AREAS.ample) -> AreaEvidence:
    """The evidence of the size of block that says most, or of the first that says enough."""
    found: list[AreaEvidence] = []
    for level in _LEVELS:
        if level.side == _LEVELS[0].side and found and common.spacing(min(level.samples, 224) ** 2) == 1:
            continue  # the images have no finer detail than was seen
        found.append(AreaEvidence.of(common.blocks(level)))
        if found[-1].significance >= enough:
            break
    return max(found, key=lambda one: one.significance)


def _significance(hits: np.ndarray, chances: np.ndarray) -> float:
    """The least binomial tail of the `hits` among the first 1, 2, … blocks, for each chance of a hit."""
    counts, chances = np.arange(1, hits.shape[1] + 1), chances[:, None]
    factorials = np.r_[0, np.log(counts).cumsum()]
    misses = counts - hits
    first = factorials[counts] - factorials[hits] - factorials[misses]
    first += hits * np.log(chances) + misses * np.log1p(-chances)
    # The tail's terms fall faster than a geometric series with the ratio of its first two.
    ratios = misses * chances / ((hits + 1) * (1 - chances))
    tails = (first - np.log1p(-ratios.clip(max=1 - 1e-9)))[ratios < 1]
    return float(-tails.min(initial=0) / math.log(10))
