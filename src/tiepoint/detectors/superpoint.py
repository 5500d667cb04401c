"""SuperPoint (DeTone, Malisiewicz and Rabinovich, "Self-supervised interest point detection and description",
2018).

One pass of one network gives the probability of a keypoint at each pixel, and a descriptor for each cell of
8×8 pixels, which is interpolated. Unlike the paper's, our keypoints lie between pixels.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.score_maps import peaks
from tiepoint.formats.access import PathLike
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.tiling import DenseDescriptor, maps_of
from tiepoint.roles import Detector, integer, number

_BORDER = 4  # pixels


@dataclass(frozen=True, kw_only=True)
class SuperPoint(DenseDescriptor, Detector):
    """A detector and a descriptor, together or with any other. Both work at one scale, and near upright.

    Attributes:
        threshold: the lowest probability of a keypoint's own pixel.
        radius: of two keypoints within this many pixels, only the stronger is kept.
        scale: the σ of every frame, for the descriptors that cut patches.
        upright: the cameras never roll, so no frame is oriented and `match` searches no rotations.
    """

    role = "features"
    weights: PathLike = "superpoint"
    threshold: float = number(0.005, 0, 1)
    radius: int = integer(3, 1, 64)
    scale: float = number(2.0, 0, 1000, above=True)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        """Every peak of the probabilities, with a round, upright frame."""
        return peaks(
            space.derived(maps_of, self.model)[0][..., 0],
            radius=self.radius,
            threshold=self.threshold,
            border=_BORDER,
            scale=self.scale,
            centroid=not self._published,
        )

    def _places(self, xy: np.ndarray, cells: np.ndarray) -> np.ndarray:
        if not self._published:
            return xy
        # The published code reads up to 3.5 pixels short of the point, and its matchers learned on that.
        size = 8 * np.array(cells.shape[1::-1])
        return (xy - 3.5) * (size - 8) / (size - 4.5) + 3.5

    @property
    def _published(self) -> bool:
        return bool(self.model.weights.record.get("published"))
