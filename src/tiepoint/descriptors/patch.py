"""The raw patch: the baseline that every other descriptor must beat.

The distance between two of them measures normalised cross-correlation.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.imaging.sampler import sample
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor


@dataclass(frozen=True, kw_only=True)
class Patch(Descriptor):
    """Intensities with mean 0 and length 1.

    Attributes:
        side: samples along each edge.
        radius: half the patch's width, in σ.
    """

    ratio = 0.8
    side: int = 16
    radius: float = 7.5

    def __post_init__(self) -> None:
        super().__post_init__()
        PatchLayout(self.side, (self.radius,))  # refuses a patch that cannot be sampled

    @property
    def name(self) -> str:
        """Patches of different sizes cannot be matched, so their names differ."""
        return "patch" if self == Patch() else f"patch@{self.side}x{self.radius:g}"

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, side²) float32; zeros where the image is flat."""
        rows = sample(space.pyramid, keypoints, PatchLayout(self.side, (self.radius,)).grids)
        rows -= rows.mean(1, keepdims=True)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return np.divide(rows, lengths, out=np.zeros_like(rows), where=lengths > 1e-5 * self.side)
