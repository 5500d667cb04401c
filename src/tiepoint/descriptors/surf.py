"""SURF's descriptor (Bay, Tuytelaars and Van Gool, "SURF: speeded up robust features", 2006).

A square of 20s holds 4×4 cells of 5×5 Haar wavelets, each 2s wide, under a Gaussian of 3.3s. A cell gives
Σdx, Σdy, Σ|dx| and Σ|dy|, and the 64 sums are scaled to length 1.

The paper matches only blobs whose Laplacians have one sign. Here a bright blob's row is negated. Since
|Σd| ≤ Σ|d|, the product of two plain rows is never negative: rows of one sign are at most √2 apart, and
others at least that. So any nearest-neighbour search keeps to the sign, with nothing more to store.

SURF is patented; `detectors/surf.py` has the details. No default uses it.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, select, splat, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.refiners.sector import UNIT, haar
from tiepoint.imaging.sampler import Grid, map_kernel
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor

SIDE = 21  # a wavelet lies between each four samples
GRID = Grid.square(SIDE, UNIT * SIDE / 2)
_FLAT = 1e-9  # a squared length that rounding alone could give

_line = np.exp(-0.5 * ((np.arange(SIDE - 1) - (SIDE - 2) / 2) / 3.3) ** 2)
WEIGHTS = np.outer(_line, _line).astype(np.float32)
_squares = (GRID.points.astype(float) ** 2).sum(1) / 2
_laplacian = (_squares - 1) * np.exp(-_squares)
LAPLACIAN = (_laplacian - _laplacian.mean()).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class SurfDescriptor(Descriptor):
    """64 sums of Haar wavelets, for keypoints of any detector.

    The wavelets come from the sampler, not from an integral image, so they rotate and stretch with the frame.

    Attributes:
        signed: keep bright and dark keypoints apart. Without it, the rows are the paper's.
    """

    ratio = 0.85
    signed: bool = True

    @property
    def name(self) -> str:
        """Rows with and without the sign cannot be matched, so their names differ."""
        return "surf" if self.signed else "surf@unsigned"

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, 64) float32, cell by cell along the rows; zeros where the image is flat."""
        tables = WEIGHTS, LAPLACIAN, bool(self.signed)
        return map_kernel(space.pyramid, keypoints, GRID, 64, np.float32, _describe, *tables)


@kernel
def _describe(
    patches: np.ndarray, weights: np.ndarray, laplacian: np.ndarray, signed: bool, sums: np.ndarray
) -> None:
    for block in range(len(patches)):
        patch, row, squares, trace = patches[block], sums[block], splat(0.0), splat(0.0)
        for cell in range(16):
            x = y = size_x = size_y = splat(0.0)
            for v in range(cell // 4 * 5, cell // 4 * 5 + 5):
                for u in range(cell % 4 * 5, cell % 4 * 5 + 5):
                    dx, dy = haar(patch, v * SIDE + u, 1, SIDE)
                    weight = item(weights, v * (SIDE - 1) + u)
                    x, size_x = x + dx * weight, size_x + abs(dx) * weight
                    y, size_y = y + dy * weight, size_y + abs(dy) * weight
            for k, value in enumerate((x, y, size_x, size_y)):
                store(row, (4 * cell + k) * LANES, value)
                squares += value * value
        for i in range(len(laplacian) if signed else 0):
            trace += load(patch, i * LANES) * item(laplacian, i)
        gain = select(squares > _FLAT, 1 / vsqrt(squares), 0)
        gain = select(trace < 0, -gain, gain)
        for at in range(0, 64 * LANES, LANES):
            store(row, at, load(row, at) * gain)
