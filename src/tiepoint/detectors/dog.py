"""Difference of Gaussians (Lowe, "Distinctive image features from scale-invariant keypoints", 2004).

Keypoints are the extrema over position and scale of the difference of neighbouring Gaussian levels.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.extrema import find_extrema
from tiepoint.imaging.octaves import LEVELS_PER_OCTAVE
from tiepoint.imaging.scale_space import MARGIN, OctaveTile, PreparedImage
from tiepoint.roles import Detector, number


@dataclass(frozen=True, kw_only=True)
class Dog(Detector):
    """Blobs of either polarity, from σ = 1 pixel up.

    Attributes:
        contrast: the weakest response kept, in OpenCV's unit, for an image that spans 0 to 1. The default
            is low, so that `max_features` decides.
        edge: the largest ratio of principal curvatures; more elongated responses lie on edges.
    """

    name = "dog"
    contrast: float = number(0.003, 0)
    edge: float = number(15.0, 1, above=True)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        found = np.concatenate(space.sweep(self._search))
        scales, responses = found[:, 2], found[:, 3]
        # Of two blobs with one response, the larger is the likelier to be found again.
        return Keypoints.from_points(found[:, :2], scales=scales, scores=responses * np.sqrt(scales))

    def _search(self, tile: OctaveTile) -> np.ndarray:
        _subtract_levels(tile.levels, tile.inset, tile.width, tile.height)
        return find_extrema(
            tile, tile.levels[:-1], float(self.contrast) / LEVELS_PER_OCTAVE, float(self.edge)
        )


@kernel
def _subtract_levels(levels: np.ndarray, inset: int, width: int, height: int) -> None:
    count, rows, stride = levels.shape
    plane = rows * stride
    for y in range(inset - MARGIN, inset + height + MARGIN):
        for level in range(count - 1):
            row = level * plane + y * stride + inset
            for at in range(row - LANES, row + width + MARGIN, LANES):
                store(levels, at, load(levels, at + plane) - load(levels, at))
