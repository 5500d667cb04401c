"""DSP-SIFT (Dong and Soatto, "Domain-size pooling in local descriptors", CVPR 2015).

SIFT's raw histograms are added up over several sizes of the patch before they are clipped and normalised.
The paper's 15 evenly spaced sizes of an MSER region are here a few sizes in equal ratios around SIFT's own.
Smaller patches keep SIFT's blur; larger ones get only as much more as their sampling needs.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tiepoint.core.errors import check_range
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.gradients import direction_bins
from tiepoint.descriptors.blocks.pooling import Pooling
from tiepoint.descriptors.blocks.rows import byte_rows, normalised
from tiepoint.descriptors.sift import CELLS, GRID
from tiepoint.imaging.sampler import Grid
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor, integer, number


@dataclass(frozen=True, kw_only=True)
class DspSift(Descriptor):
    """128 bytes in SIFT's order, which bear errors of scale better.

    Attributes:
        sizes: how many patches are pooled.
        smallest, largest: their widths, as multiples of SIFT's.
        clip: no bin counts for more than this share of the histogram's length; the paper has 0.067.
    """

    family = "dsp-sift"
    ratio = 0.85
    sizes: int = integer(4, 1, 32)
    smallest: float = number(0.7, 0.1, 10)
    largest: float = 2.2
    clip: float = number(0.09, 0.01, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("largest", self.largest, self.smallest, 10)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        sizes, pooling = np.geomspace(self.smallest, self.largest, self.sizes).tolist(), _pooling(self.sizes)
        grids = [Grid(GRID.points * size, GRID.blur * max(size, 1.0)) for size in sizes]
        return byte_rows(space, keypoints, grids, lambda p: normalised(pooling(p), clip=self.clip), 128)


@functools.cache
def _pooling(sizes: int) -> Pooling:
    return Pooling(direction_bins(8), CELLS[:, None].repeat(sizes, 1))
