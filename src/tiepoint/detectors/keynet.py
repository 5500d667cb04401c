"""Key.Net (Barroso-Laguna, Riba, Ponsa and Mikolajczyk, "Key.Net: keypoint detection by handcrafted and
learned CNN filters", 2019).

The network runs on the image and on copies that shrink by √2. Each gives its own peaks, at its own scale.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.detectors.blocks.score_maps import PeakDetector, score_map
from tiepoint.formats.access import PathLike
from tiepoint.roles import integer


@dataclass(frozen=True, kw_only=True)
class KeyNet(PeakDetector):
    """Corners and blobs that a small network has learned to find again.

    Attributes:
        weights: "keynet", a file from `tiepoint train`, or the authors' checkpoint.
    """

    border = 8
    weights: PathLike = "keynet"
    levels: int = integer(8)
    radius: int = integer(3, 1, 64)

    def _scores(self, level: np.ndarray) -> np.ndarray:
        return score_map(self.model.network, level) - self.model.network.ground().item()
