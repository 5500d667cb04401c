"""AKAZE's detector (Alcantarilla, Nuevo and Bartoli, "Fast explicit diffusion for accelerated features in
nonlinear scale spaces", 2013).

Keypoints are the maxima of the Hessian's determinant in a nonlinear scale space. The paper takes derivatives
with Scharr filters whose size is rounded to whole pixels, at four levels an octave, and refines only the
position. Here they are Gaussian derivatives at exactly the level's σ, so that three levels suffice and the
scale is interpolated too. They start at σ = 1, not 1.6, and go on for as many octaves as the image has.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.blobs import Blobs
from tiepoint.detectors.blocks.curvature import MARGIN, find_blobs
from tiepoint.detectors.blocks.duplicates import distinct
from tiepoint.detectors.refiners.sector import Sector
from tiepoint.imaging.blur import ROWS_AT_ONCE, blur_rows, gaussian_taps
from tiepoint.imaging.diffusion import SMOOTHING, NonlinearSpace
from tiepoint.imaging.octaves import Octave
from tiepoint.imaging.scale_space import OctaveTile, PreparedImage

# A blob of deviation s peaks at σ = s if it is too strong to diffuse, and at s / √2 if it is faint.
UNIT = 1.15


class NonlinearSector(Sector):
    """SURF's orientation, from the gradients of the nonlinear scale space."""

    name = "akaze-sector"

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        return super().refine(space.derived(NonlinearSpace), keypoints)


class Akaze(Blobs):
    """Blobs of either polarity, in a scale space that blurs texture sooner than edges."""

    name = "akaze"
    steps = (NonlinearSector(),)

    def detect(self, space: PreparedImage) -> Keypoints:
        return distinct(space.derived(NonlinearSpace).sweep(self._search))

    def _search(self, tile: OctaveTile) -> np.ndarray:
        lines, filters = scratch("lines", (5, tile.levels.shape[2]), np.float32), _filters(tile.octave)
        for level in reversed(range(len(filters))):
            _blur_into_next(tile.levels, level, tile.inset, tile.width, tile.height, filters[level], lines)
        blurred = replace(tile, levels=tile.levels[1 : len(filters) + 2])
        found = find_blobs(blurred, self.contrast, self.edge, determinant=True)
        found[:, 2] *= UNIT
        return found


@functools.cache
def _filters(octave: Octave) -> list[np.ndarray]:
    """The taps that bring each level's linear blur to σ. Later octaves inherit some from their seed."""
    had = SMOOTHING**2 * (1 if octave.step == 1 else 1 + 1 / 4)
    sigmas = octave.sigma(np.arange(octave.count - 1)) / octave.step
    return [gaussian_taps(math.sqrt(sigma**2 - had)) for sigma in sigmas]


@kernel
def _blur_into_next(
    levels: np.ndarray, level: int, inset: int, width: int, height: int, taps: np.ndarray, lines: np.ndarray
) -> None:
    _, rows, stride = levels.shape
    left, right = inset - MARGIN, inset + width + MARGIN
    for y in range(inset - MARGIN, inset + height + MARGIN, ROWS_AT_ONCE):
        at = (level * rows + y) * stride
        blur_rows(levels, at, at + rows * stride, stride, left, right, taps, len(taps) - 1, lines)
