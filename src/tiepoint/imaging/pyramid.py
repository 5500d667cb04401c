"""The blurred copies of an image that patches are cut from."""

import math
from collections.abc import Iterator

import numpy as np

from tiepoint.compute.buffers import aligned, round_up
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, Vector, even_lanes, to_float, to_int
from tiepoint.imaging.intensity import BRIGHTEST, DARKEST
from tiepoint.imaging.octaves import CAMERA_BLUR, Octave

SOURCE = -1  # the level before an octave's first: the unblurred image
ALIGNMENT = 256  # levels start on multiples of this many words, so float32 holds their offsets exactly
_SMOOTH = 1.5  # a level with more blur than this, in its own pixels, loses nothing at half the size
UNITS = 32766 / (BRIGHTEST - DARKEST)


class Pyramid:
    """The image and every second Gaussian level, each no larger than its blur needs.

    A 32-bit word holds a pixel and the one below it in 15 bits each, so that one 64-bit load
    fetches all four neighbours of a sample.

    Attributes:
        words: all levels, end to end.
        table: (K, 6) float32, a row for each level, sharpest first: the least blur that it serves, its
            pixels per pixel of the image, its last column and row, stride, and offset in `ALIGNMENT`s.
    """

    def __init__(self, octaves: list[Octave]) -> None:
        self._places: dict[Octave, list[tuple[int, ...]]] = {octave: [] for octave in octaves}
        rows, offset, sharper = [], 0, 0.0
        for octave, level, blur, skip in kept_levels(octaves):
            width, height = -(-octave.width // skip), -(-octave.height // skip)
            stride = round_up(width + 1, LANES) | LANES
            least, scale = math.sqrt(sharper * blur), 1 / (octave.step * skip)
            rows.append((least, scale, width - 1, height - 1, stride, offset / ALIGNMENT))
            self._places[octave].append((level, skip, offset, stride))
            offset, sharper = round_up(offset + stride * height, ALIGNMENT), blur
        self.table = np.array(rows, np.float32)
        self.words = aligned(offset, np.int32)

    def places(self, octave: Octave) -> np.ndarray:
        """(K, 4): the level, skip, offset and stride of each level that is kept from an octave."""
        return np.array(self._places[octave], np.int64).reshape(-1, 4)


def kept_levels(octaves: list[Octave]) -> Iterator[tuple[Octave, int, float, int]]:
    """Each one's octave, level, blur in pixels of the image, and skip: 2 keeps every second pixel."""
    yield octaves[0], SOURCE, CAMERA_BLUR, 1
    for octave in octaves:
        for level in range(octave.count - 1 if octave is octaves[-1] else octave.seed):
            if (octave.first + level) % 2:
                blur = float(octave.sigma(level))
                yield octave, level, blur, 2 if blur > _SMOOTH * octave.step else 1


@kernel(inline=True)
def pack_row(
    planes: np.ndarray, row: int, stride: int, width: int, skip: int, words: np.ndarray, target: int
) -> None:
    """Stores a row of a level, together with the row below it."""
    shift = 0.5 - DARKEST * UNITS
    for at in range(row, row + width, skip * LANES):
        below = at + skip * stride
        upper, lower = load(planes, at), load(planes, below)
        if skip == 2:
            upper = even_lanes(upper, load(planes, at + LANES))
            lower = even_lanes(lower, load(planes, below + LANES))
        store(words, target, to_int(upper * UNITS + shift) | (to_int(lower * UNITS + shift) << 16))
        target += LANES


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
    return units * (1 / UNITS) + DARKEST
