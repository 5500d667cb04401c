"""BRIEF (Calonder, Lepetit, Strecha and Fua, "Binary robust independent elementary features", ECCV 2010).

Each bit compares two random places of a smoothed patch of S × S pixels. The paper draws them in five ways:

| G | First place | Second place |
|---|---|---|
| I | uniform | uniform |
| II | Gaussian, of variance S² / 25 | the same |
| III | the same | Gaussian about the first, of variance S² / 100 |
| IV | any of a coarse polar grid | the same |
| V | the centre | each of a polar grid |
"""

import functools
import random
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.comparisons import Comparisons
from tiepoint.imaging.binary.patterns import coarser, ring
from tiepoint.imaging.binary.receptive_fields import PIXEL, ReceptiveFields
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor, choice

SIDE = 48
GEOMETRIES = ("I", "II", "III", "IV", "V")


@dataclass(frozen=True, kw_only=True)
class Brief(Descriptor):
    """Random comparisons within ±12 σ, which is the paper's patch for a FAST corner.

    The pattern follows each frame's scale, shape and angle. After an upright `Fast`, as in the paper, it
    is more distinctive but bears only about 15° of rotation.

    Attributes:
        geometry: how the places are drawn, "I" to "V".
        bits: 128, 256 or 512.
    """

    metric = "hamming"
    ratio = 0.9
    geometry: str = choice("II", GEOMETRIES)
    bits: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bits not in (128, 256, 512):
            raise TiepointError(f"bits must be 128, 256 or 512, not {self.bits!r}")

    @property
    def name(self) -> str:
        """Different patterns cannot be matched, so their names differ."""
        return "brief" if self == Brief() else f"brief@{self.geometry}x{self.bits:g}"

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        return pattern(self.geometry, int(self.bits)).describe(space, keypoints)


@functools.cache
def pattern(geometry: str, bits: int) -> Comparisons:
    """The tests of one geometry; the same in every run."""
    points, pairs = np.unique(_places(geometry, bits).reshape(-1, 2), axis=0, return_inverse=True)
    return Comparisons(ReceptiveFields(points * PIXEL, coarser(5)), pairs.reshape(-1, 2))


def _polar_grid(rings: int, spokes: int) -> np.ndarray:
    return np.concatenate([ring(SIDE / 2 * k / rings, spokes) for k in range(1, rings + 1)]).round(3)


def _places(geometry: str, bits: int) -> np.ndarray:
    """(bits, 2, 2) in pixels."""
    if geometry == "V":
        grid = _polar_grid(8, bits // 8)
        return np.stack([np.zeros_like(grid), grid], 1)
    # Python promises this one sequence for all its versions; NumPy promises none.
    uniform, grid = random.Random(GEOMETRIES.index(geometry)).random, _polar_grid(4, 12)

    def draw(about: tuple[float, ...] | None) -> tuple[float, ...]:
        if geometry == "I":
            return tuple(round((uniform() - 0.5) * SIDE) for _ in "xy")
        if geometry == "IV":
            return tuple(grid[int(uniform() * len(grid))])
        centre, deviation = (about, SIDE / 10) if about and geometry == "III" else ((0, 0), SIDE / 5)
        return tuple(round(NormalDist(mean, deviation).inv_cdf(uniform())) for mean in centre)

    tests: list[tuple[tuple[float, ...], ...]] = []
    while len(tests) < bits:
        first = draw(None)
        second = draw(first)
        fresh = first != second and (first, second) not in tests and (second, first) not in tests
        if fresh and max(map(abs, first + second)) <= SIDE / 2:
            tests.append((first, second))
    return np.array(tests, float)
