"""Key.Net (Barroso-Laguna, Riba, Ponsa and Mikolajczyk, "Key.Net: keypoint detection by handcrafted and
learned CNN filters", 2019).

The network runs on the image and on copies that shrink by √2. Each gives its own peaks, at its own scale.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.score_maps import PeakDetector, score_map
from tiepoint.formats.access import PathLike
from tiepoint.imaging.scale_space import ScaleSpace


@dataclass(frozen=True, kw_only=True)
class KeyNet(PeakDetector):
    """Corners and blobs that a small network has learned to find again.

    Attributes:
        weights: "keynet", a file from `tiepoint train`, or the authors' checkpoint.
        levels: the most sizes of the image to search.
        radius: a keypoint has the highest score within this many pixels of its level.
        upright: give every frame the angle 0, for cameras that never roll.
    """

    architecture: ClassVar[str] = "keynet"
    border: ClassVar[int] = 8
    weights: PathLike = "keynet"
    levels: int = 8
    radius: int = 3

    def detect(self, space: ScaleSpace) -> Keypoints:
        """Every peak of every level, with a round, upright frame."""
        return self._search(space.grey)

    def _scores(self, level: np.ndarray) -> np.ndarray:
        return score_map(self.model.network, level) - self.model.network.ground().item()
