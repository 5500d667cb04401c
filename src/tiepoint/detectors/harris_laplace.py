"""Harris-Laplace and Harris-affine (Mikolajczyk and Schmid, "Scale and affine invariant interest point
detectors", 2004).

Harris corners are found on every level, and kept on the one where the Laplacian peaks over scale.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.duplicates import distinct
from tiepoint.detectors.blocks.scale_selection import select_scales
from tiepoint.detectors.blocks.second_moments import find_corners, margin_for
from tiepoint.detectors.refiners.affine_shape import AffineShape
from tiepoint.imaging.octaves import octaves
from tiepoint.imaging.scale_space import OctaveTile, PreparedImage
from tiepoint.roles import Detector, number

FINER = 2  # levels from the window's scale to the derivatives'; with the stencil's blur, σ_d is near 0.7 σᵢ


@dataclass(frozen=True, kw_only=True)
class HarrisLaplace(Detector):
    """Corners with a scale, from σ = 1.3 pixels up.

    This is the paper's simplified form, which does not iterate. Position and scale are interpolated.

    Attributes:
        contrast: about the faintest corner kept, for an image that spans 0 to 1.
        alpha: how much an edge counts against a corner.
    """

    name = "harris-laplace"
    contrast: float = number(0.01, 0, 1)
    alpha: float = number(0.04, 0, 0.25)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        """Every corner that has a scale, with a round, upright frame."""
        first = octaves(*space.size)[0]  # every octave ends at one blur, in its own pixels
        return distinct(space.sweep(self._search, margin_for(float(first.sigma(first.count - 2)))))

    def _search(self, tile: OctaveTile) -> np.ndarray:
        sigmas = (tile.octave.sigma(np.arange(tile.octave.count)) / tile.octave.step).tolist()

        def find(level: int) -> np.ndarray:
            finer = level - FINER
            return find_corners(tile, finer, sigmas[finer], sigmas[level], self.alpha, float(self.contrast))

        return select_scales(tile, FINER, find, self.contrast)


class HarrisAffine(HarrisLaplace):
    """Harris-Laplace points, each with the ellipse that `AffineShape` gives it."""

    name = "harris-affine"
    steps = (AffineShape(),)
