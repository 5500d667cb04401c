"""The blurred copies of an image that patches are cut from."""

import math

import numpy as np

from tiepoint.compute.buffers import aligned, round_up
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, Vector, to_float, to_int
from tiepoint.imaging.intensity import BRIGHTEST, DARKEST
from tiepoint.imaging.octaves import CAMERA_BLUR, Octave

SOURCE = -1  # the level before an octave's first: the unblurred image
ALIGNMENT = 256  # levels start on multiples of this many words, so float32 holds their offsets exactly
_UNITS = 32766 / (BRIGHTEST - DARKEST)


class Pyramid:
    """The image and every second Gaussian level, each at the finest resolution that computes it.

    A 32-bit word holds a pixel and the one below it in 15 bits each, so that one 64-bit load
    fetches all four neighbours of a sample.

    Attributes:
        words: all levels, end to end.
        table: (K, 6) float32, a row for each level, sharpest first: the least blur that it serves, its
            pixels per pixel of the image, its last column and row, its stride, and its offset in `ALIGNMENT`s.
    """

    def __init__(self, octaves: list[Octave]) -> None:
        kept = [(octaves[0], SOURCE)] + [
            (octave, level)
            for octave in octaves
            for level in range(octave.count if octave is octaves[-1] else octave.seed)
            if (octave.first + level) % 2 == 1
        ]
        self._places: dict[Octave, list[tuple[int, int, int]]] = {octave: [] for octave in octaves}
        rows, offset, sharper = [], 0, 0.0
        for octave, level in kept:
            blur = CAMERA_BLUR if level == SOURCE else float(octave.sigma(level))
            stride = round_up(octave.width + 1, LANES) | LANES
            least = math.sqrt(sharper * blur)
            rows.append(
                (least, 1 / octave.step, octave.width - 1, octave.height - 1, stride, offset / ALIGNMENT)
            )
            self._places[octave].append((level, offset, stride))
            offset, sharper = round_up(offset + stride * octave.height, ALIGNMENT), blur
        self.table = np.array(rows, np.float32)
        self.words = aligned(offset, np.int32)

    def places(self, octave: Octave) -> np.ndarray:
        """(K, 3): the level, offset and stride of each level that is kept from an octave."""
        return np.array(self._places[octave], np.int64).reshape(-1, 3)


@kernel(inline=True)
def pack_row(planes: np.ndarray, row: int, below: int, width: int, words: np.ndarray, target: int) -> None:
    """Stores a row of a level, together with the row below it."""
    shift = 0.5 - DARKEST * _UNITS
    for x in range(0, width, LANES):
        upper, lower = load(planes, row + x) * _UNITS + shift, load(planes, below + x) * _UNITS + shift
        store(words, target + x, to_int(upper) | (to_int(lower) << 16))


@kernel(inline=True)
def interpolate(left: Vector, right: Vector, across: Vector, down: Vector) -> Vector:
    """The bilinear blend of two neighbouring words, in the units that `to_intensity` takes."""
    upper_left, lower_left = to_float(left & 0xFFFF), to_float(left >> 16)
    upper = upper_left + (to_float(right & 0xFFFF) - upper_left) * across
    lower = lower_left + (to_float(right >> 16) - lower_left) * across
    return upper + (lower - upper) * down


@kernel(inline=True)
def to_intensity(units: Vector) -> Vector:
    """Stored units as intensity."""
    return units * (1 / _UNITS) + DARKEST
