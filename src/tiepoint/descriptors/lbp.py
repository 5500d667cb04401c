"""Local binary patterns (Ojala, Pietikäinen and Mäenpää, TPAMI 2002) and their centre-symmetric form
(Heikkilä, Pietikäinen and Schmid, "Description of interest regions with local binary patterns", 2009).

Each sample of the patch gets a code from the eight points on a circle of one sample around it. The codes are
counted in a grid of cells, which share each sample bilinearly.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, Vector, select, splat
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.counting import Counting
from tiepoint.descriptors.blocks.regions import bilinear_cells
from tiepoint.descriptors.blocks.rows import RADII, byte_rows, normalised, rimmed_grid, stretch
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor, integer, number

SIDE, BLUR = 24, 0.85  # in samples
_CLIP = 0.4  # of the length, over the cells along an edge
# The codes with at most two changes round the circle.
UNIFORM = [code for code in range(256) if (code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2]
_CORNER, _BESIDE = 0.5, 0.5**0.5 - 0.5  # bilinear weights of a diagonal point on the circle


@dataclass(frozen=True, kw_only=True)
class _Patterns(Descriptor):
    radius: float = number(9.0, *RADII)
    cells: int = integer(4, 1, 8)


@dataclass(frozen=True, kw_only=True)
class Lbp(_Patterns):
    """59 bytes a cell. A bit is set where a point is at least as bright as the centre.

    Each of the 58 uniform codes has a bin, in rising order, and all others share the last. The paper compares
    histograms by their likelihood; here square roots are stored, so that L2 distance is Hellinger's.

    Attributes:
        radius: half the patch's width, in σ.
        cells: along each edge.
    """

    family = "lbp"
    ratio = 0.93
    cells: int = integer(3, 1, 8)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        grids, counting = [rimmed_grid(SIDE, self.radius, BLUR)], _counting(self.cells, False)
        return byte_rows(
            space, keypoints, grids, lambda p: normalised(counting(codes(p)), root=True), counting.width
        )


@dataclass(frozen=True, kw_only=True)
class CsLbp(_Patterns):
    """16 bytes a cell, normalised as SIFT is. A bit is set where a point outshines the one opposite.

    The sampler's blur stands for the paper's noise filter, and the patch is stretched between its extremes.

    Attributes:
        radius: half the patch's width, in σ.
        cells: along each edge.
        threshold: the least difference that counts, as a share of the patch's range. The paper has 0.01,
            for samples that lie closer.
    """

    family = "cs-lbp"
    ratio = 0.88
    threshold: float = number(0.04, 0, 1)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        counting = _counting(self.cells, True)

        def histograms(patches: np.ndarray) -> np.ndarray:
            stretch(patches)
            return normalised(counting(codes(patches, self.threshold)), clip=_CLIP / self.cells)

        return byte_rows(space, keypoints, [rimmed_grid(SIDE, self.radius, BLUR)], histograms, counting.width)


def codes(patches: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """(B, n², LANES) uint8 within the rim of square patches: centre-symmetric if there is a threshold."""
    side = math.isqrt(patches.shape[1]) - 2
    found = np.empty((len(patches), side * side, LANES), np.uint8)
    _encode(patches, side, threshold is not None, float(threshold or 0), found)
    return found


@functools.cache
def _counting(cells: int, symmetric: bool) -> Counting:
    bins = np.full(256, len(UNIFORM))
    bins[UNIFORM] = np.arange(len(UNIFORM))
    return Counting(
        np.arange(256) % 16 if symmetric else bins, bilinear_cells(SIDE, cells, 2 / (cells + 0.5))
    )


@kernel(inline=True)
def _circle(patch: np.ndarray, at: int, stride: int) -> tuple[Vector, ...]:
    """The eight points, from the right and then upwards, less the centre: so flat areas tie exactly."""
    centre = load(patch, at)
    right, up = load(patch, at + LANES) - centre, load(patch, at - stride) - centre
    left, down = load(patch, at - LANES) - centre, load(patch, at + stride) - centre
    return (
        right,
        (right + up) * _BESIDE + (load(patch, at - stride + LANES) - centre) * _CORNER,
        up,
        (up + left) * _BESIDE + (load(patch, at - stride - LANES) - centre) * _CORNER,
        left,
        (left + down) * _BESIDE + (load(patch, at + stride - LANES) - centre) * _CORNER,
        down,
        (down + right) * _BESIDE + (load(patch, at + stride + LANES) - centre) * _CORNER,
    )


@kernel
def _encode(patches: np.ndarray, side: int, symmetric: bool, threshold: float, found: np.ndarray) -> None:
    for block in range(len(patches)):
        patch, out = patches[block], found[block]
        for row in range(side):
            for column in range(side):
                points = _circle(patch, ((row + 1) * (side + 2) + column + 1) * LANES, (side + 2) * LANES)
                code = splat(0)
                if symmetric:
                    for k in range(4):
                        code |= select(points[k] - points[k + 4] > threshold, splat(1 << k), 0)
                else:
                    for k in range(8):
                        code |= select(points[k] >= 0, splat(1 << k), 0)
                store(out, (row * side + column) * LANES, code)
