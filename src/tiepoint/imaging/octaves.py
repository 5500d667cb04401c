"""The sizes and blurs of the Gaussian scale space (Lowe 2004).

Lowe doubles the image to reach σ = 0.8. Here the first octave stays at the image's own resolution and has
more levels instead: the same scales for a quarter of the work.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tiepoint.imaging.blur import gaussian_taps

CAMERA_BLUR = 0.5  # assumed of every image
FIRST_SIGMA = 0.8
LEVELS_PER_OCTAVE = 3
_FIRST_OCTAVE_LEVELS = (
    5  # so later octaves start at σ = 1.27 of their pixels; finer sampling gains 2% more matches
)
_SMALLEST_SIDE = 12


@dataclass(frozen=True)
class Octave:
    """Gaussian levels of one resolution.

    Attributes:
        width, height: its size; its pixel (x, y) lies at (x, y) · `step` in the image.
        first: the number, counted through all octaves, of its first level.
        count: how many levels it has. The last three come again in the next octave.
    """

    width: int
    height: int
    step: int
    first: int
    count: int

    def sigma(self, level: np.ndarray | float) -> np.ndarray:
        """The blur of a level, whole or fractional, in pixels of the image."""
        return FIRST_SIGMA * np.exp2((self.first + level) / LEVELS_PER_OCTAVE)

    @property
    def seed(self) -> int:
        """The level whose every second pixel starts the next octave."""
        return self.count - 3

    @property
    def taps(self) -> tuple[np.ndarray, np.ndarray]:
        """The blur from the octave's source to its first level and from each to the next: taps and radii."""
        return _taps(Octave(0, 0, self.step, self.first, self.count))


def octaves(width: int, height: int) -> list[Octave]:
    """The octaves of an image, finest first. There is always one."""
    found = [Octave(width, height, 1, 0, _FIRST_OCTAVE_LEVELS + 3)]
    while min((last := found[-1]).width, last.height) >= 2 * _SMALLEST_SIDE:
        size = (last.width + 1) // 2, (last.height + 1) // 2
        found.append(Octave(*size, 2 * last.step, last.first + last.seed, LEVELS_PER_OCTAVE + 3))
    return found


@functools.cache
def _taps(octave: Octave) -> tuple[np.ndarray, np.ndarray]:
    sigmas = list(octave.sigma(np.arange(octave.count)) / octave.step)
    before = [CAMERA_BLUR if octave.first == 0 else sigmas[0], *sigmas]
    steps = [math.sqrt(new**2 - old**2) for old, new in zip(before, sigmas, strict=False)]
    sides = [gaussian_taps(step) if step else np.ones(1, np.float32) for step in steps]
    radii = np.array([len(side) - 1 for side in sides], np.int64)
    return np.array([np.pad(side, (0, radii.max() + 1 - len(side))) for side in sides]), radii
