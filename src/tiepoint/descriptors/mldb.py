"""AKAZE's descriptor: modified local difference binary (Alcantarilla, Nuevo and Bartoli 2013).

A patch of the nonlinear scale space is cut into 2×2, 3×3 and 4×4 cells. For each pair of cells in a grid,
three bits compare their mean intensities and their mean derivatives along the frame's two axes: 486 in all.
The patch comes from the shared sampler, so it follows affine frames too. The bits are not in OpenCV's order.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.vector import LANES, select, splat
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.diffusion import NonlinearSpace
from tiepoint.imaging.sampler import Grid, map_kernel
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor

INNER = 12  # samples across the cells, which every grid divides; a rim serves the differences
SIDE = INNER + 2
RADIUS = 7.5  # of the cells, in σ
GRID = Grid.square(SIDE, RADIUS * SIDE / INNER, blur=0.5)
# (29, 3): each cell's top row, left column and side.
CELLS = np.array(
    [(1 + y, 1 + x, n) for n in (6, 4, 3) for y in range(0, INNER, n) for x in range(0, INNER, n)]
)
_pairs = np.array([(a, b) for a, b in combinations(range(len(CELLS)), 2) if CELLS[a, 2] == CELLS[b, 2]])
TESTS = (3 * _pairs[:, None] + np.arange(3)[:, None]).reshape(-1, 2)
_SUMS, _WORDS = 3 * len(CELLS), -(-len(TESTS) // 32)


@dataclass(frozen=True, kw_only=True)
class Mldb(Descriptor):
    """61 bytes of comparisons between cells."""

    name = "akaze"
    metric = "hamming"
    ratio = 0.85

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        pyramid = space.derived(NonlinearSpace).pyramid
        words = map_kernel(pyramid, keypoints, GRID, _WORDS, np.int32, _compare_cells, CELLS, TESTS)
        return words.view(np.uint8)[:, : -(-len(TESTS) // 8)].copy()


@kernel
def _compare_cells(patches: np.ndarray, cells: np.ndarray, tests: np.ndarray, words: np.ndarray) -> None:
    sums = local((_SUMS, LANES), np.float32)
    for block in range(len(patches)):
        patch = patches[block]
        for cell in range(len(cells)):
            top, left, side = cells[cell, 0], cells[cell, 1], cells[cell, 2]
            value = across = down = splat(0.0)
            for y in range(top, top + side):
                for at in range((y * SIDE + left) * LANES, (y * SIDE + left + side) * LANES, LANES):
                    value += load(patch, at)
                    across += load(patch, at + LANES) - load(patch, at - LANES)
                    down += load(patch, at + SIDE * LANES) - load(patch, at - SIDE * LANES)
            store(sums, 3 * cell * LANES, value)
            store(sums, (3 * cell + 1) * LANES, across)
            store(sums, (3 * cell + 2) * LANES, down)
        for word in range(_WORDS):
            packed = splat(0)
            for test in range(32 * word, min(32 * word + 32, len(tests))):
                first, second = item(tests, 2 * test) * LANES, item(tests, 2 * test + 1) * LANES
                packed = select(load(sums, first) > load(sums, second), packed | 1 << (test & 31), packed)
            store(words[block], word * LANES, packed)
