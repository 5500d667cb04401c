"""GLOH (Mikolajczyk and Schmid, "A performance evaluation of local descriptors", TPAMI 2005).

Gradients vote into 16 directions in a centre and two rings of eight sectors, whose borders lie at 6, 11 and
15 fifteenths of the radius. The 272 bins are normalised as SIFT's are, and reduced to their 128 principal
components. Votes are shared between neighbouring cells, which the paper leaves open. The components come
from `tiepoint train gloh`.
"""

import functools
from typing import ClassVar

import numpy as np

from tiepoint.core.errors import check_range
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.gradients import direction_bins
from tiepoint.descriptors.blocks.pooling import Pooling
from tiepoint.descriptors.blocks.regions import polar_cells
from tiepoint.descriptors.blocks.rows import MIDDLE, byte_rows, normalised, projected, rimmed_grid
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.fitted import Fitted

BINS, WIDTH, GAIN = 272, 128, 140
_SIDE, _EDGE = 26, 17  # the outer ring fades from its middle, at 13, to here: half is left at its border
GRID = rimmed_grid(_SIDE, 10.0)
_CLIP = 0.08


class Gloh(Fitted):
    """128 bytes: the principal components of log-polar gradient histograms, around 64."""

    recipe = "gloh"
    shapes: ClassVar = {"mean": (BINS,), "components": (WIDTH, BINS)}
    ratio = 0.88

    def check(self, tensors: dict[str, np.ndarray]) -> None:
        """Histograms and components have length 1, so no entry can be larger."""
        for name in self.shapes:
            check_range(f"the largest entry of {name!r}", float(abs(tensors[name]).max()), 0, 1)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        mean, components = (self.fitted.tensors[name].astype(np.float64) for name in self.shapes)
        matrix = np.c_[components, -(components * mean).sum(1)].astype(np.float32, order="C")

        def reduced(patches: np.ndarray) -> np.ndarray:
            return projected(histograms(patches), matrix)

        return byte_rows(space, keypoints, [GRID], reduced, WIDTH, gain=GAIN, offset=MIDDLE)


def histograms(patches: np.ndarray) -> np.ndarray:
    """(B, 272, LANES) histograms of length 1, from patches on `GRID`."""
    return normalised(_pooling()(patches), clip=_CLIP)


@functools.cache
def _pooling() -> Pooling:
    return Pooling(direction_bins(16), polar_cells(_SIDE, 8.5 / _EDGE, 13 / _EDGE, 1))
