"""Hessian-Laplace and Hessian-affine (Mikolajczyk and others, "A comparison of affine region
detectors", 2005).

Peaks of the Hessian's determinant are found on every level, and kept on the one where the Laplacian peaks
over scale.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import scratch
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.curvature import MARGIN, curvature
from tiepoint.detectors.blocks.duplicates import distinct
from tiepoint.detectors.blocks.extrema import FAINTEST
from tiepoint.detectors.blocks.peaks import find_peaks
from tiepoint.detectors.blocks.scale_selection import select_scales
from tiepoint.detectors.refiners.affine_shape import AffineShape
from tiepoint.imaging.scale_space import OctaveTile, PreparedImage
from tiepoint.roles import Detector, number


@dataclass(frozen=True, kw_only=True)
class HessianLaplace(Detector):
    """Blobs of either polarity, from σ = 1 pixel up, placed by the determinant and sized by the trace.

    It does not iterate. Position and scale are interpolated.

    Attributes:
        contrast: the height of the faintest Gaussian blob kept, for an image that spans 0 to 1.
    """

    name = "hessian-laplace"
    contrast: float = number(0.01, 0, 1)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        """Every blob that has a scale, with a round, upright frame."""
        return distinct(space.sweep(self._search, MARGIN))

    def _search(self, tile: OctaveTile) -> np.ndarray:
        response = scratch("response", tile.levels.shape[1:], np.float32)

        def find(level: int) -> np.ndarray:
            curvature(tile, level, response, determinant=True)
            found = find_peaks(tile, response, max(float(self.contrast) ** 2, FAINTEST))
            np.sqrt(found[2], out=found[2])
            return found

        return select_scales(tile, 1, find, self.contrast)


class HessianAffine(HessianLaplace):
    """Hessian-Laplace points, each with the ellipse that `AffineShape` gives it."""

    name = "hessian-affine"
    steps = (AffineShape(),)
