"""The Gaussian scale space and its differences, in two launches for each tile of an octave.

The CPU blurs each level into the next. Here its taps are convolved with one another beforehand, so that
every level comes straight from the octave's source and none waits for another.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import triton.language as tl

from tiepoint.compute.buffers import round_up
from tiepoint.gpu.kernel import kernel, upload
from tiepoint.imaging.intensity import DARKEST
from tiepoint.imaging.octaves import Octave, octaves
from tiepoint.imaging.pyramid import SOURCE, UNITS, Pyramid
from tiepoint.imaging.scale_space import MARGIN

TILE_WIDTH, TILE_HEIGHT = 4096, 2048  # a tile needs 60 bytes a pixel; the rest of the image 18
_DOWN = {"ROWS": 4, "COLUMNS": 64, "num_warps": 2}
_ACROSS = {"ROWS": 1, "COLUMNS": 128, "num_warps": 1}
_TAIL = 3e-8  # the weight of the outer taps that float32 could not tell from none
_UNITS, _ZERO = tl.constexpr(UNITS), tl.constexpr(0.5 - DARKEST * UNITS)


@dataclass(frozen=True)
class DeviceTile:
    """A rectangle of an octave, which shares a margin with each of its neighbours.

    Attributes:
        x, y, width, height: the rectangle, in the octave's pixels.
        earlier: how many samples of the finer octaves could be extrema.
        differences: (B, levels - 1, rows, stride) float32; each level less the one before, in whole blocks.
    """

    octave: Octave
    x: int
    y: int
    width: int
    height: int
    earlier: int
    differences: torch.Tensor


class DeviceScaleSpace:
    """The plan for images of one size.

    Attributes:
        table: `Pyramid.table`, on the device.
        length: of `Pyramid.words`. The words have the same layout on both devices.
    """

    def __init__(self, size: tuple[int, int], device: torch.device) -> None:
        self._octaves = octaves(*size)
        pyramid = Pyramid(self._octaves)
        places = np.zeros((len(self._octaves), self._octaves[0].count + 1, 4), np.int64)
        for rows, octave in zip(places, self._octaves, strict=True):
            kept = pyramid.places(octave)
            rows[kept[:, 0] - SOURCE] = kept
        self._places = upload(places, np.int64, device)
        self.table, self.length = upload(pyramid.table, np.float32, device), len(pyramid.words)

    def sweep(self, grey: torch.Tensor, words: torch.Tensor) -> Iterator[DeviceTile]:
        """Yields every tile of (B, H, W) intensities, and meanwhile fills the (B, `length`) int32 `words`."""
        source, halves, earlier = grey, words.view(torch.int16), 0
        for octave, places in zip(self._octaves, self._places, strict=True):
            seed = grey.new_empty((len(grey), (octave.height + 1) // 2, (octave.width + 1) // 2))
            for top, height in _cuts(octave.height, TILE_HEIGHT):
                for left, width in _cuts(octave.width, TILE_WIDTH):
                    rows = round_up(height, max(_DOWN["ROWS"], _ACROSS["ROWS"]))
                    shape = len(grey), octave.count - 1, rows, round_up(width, _ACROSS["COLUMNS"])
                    tile = DeviceTile(octave, left, top, width, height, earlier, grey.new_empty(shape))
                    _blur(source, tile, seed, halves, places)
                    yield tile
            source, earlier = seed, earlier + octave.width * octave.height * (octave.count - 3)


def _cuts(length: int, longest: int) -> list[tuple[int, int]]:
    """The start and length of pieces whose insides, without the margins, join up."""
    starts = range(0, max(length - 2 * MARGIN, 1), longest - 2 * MARGIN)
    return [(start, min(longest, length - start)) for start in starts]


@functools.lru_cache(1024)
def _direct_taps(octave: Octave) -> tuple[tuple[float, ...], ...]:
    """The centre and one side of the blur that leads to each level from the octave's source."""
    levels, whole = [], np.ones(1)
    for side, radius in zip(*octave.taps, strict=True):
        whole = np.convolve(whole, np.r_[side[radius:0:-1], side[: radius + 1]])
        half = whole[len(whole) // 2 :]
        beyond = half[::-1].cumsum()[::-1]
        last = np.count_nonzero(beyond > _TAIL) - 1
        levels.append(tuple(np.r_[half[:last], beyond[last]].astype(np.float32).tolist()))
    return tuple(levels)


def _blur(
    source: torch.Tensor, tile: DeviceTile, seed: torch.Tensor, halves: torch.Tensor, places: torch.Tensor
) -> None:
    octave, taps, (images, _, rows, stride) = tile.octave, _direct_taps(tile.octave), tile.differences.shape
    # Whole blocks and a rim for the taps, so that neither pass needs a mask to use them.
    rim = round_up(len(taps[-1]) - 1, 4)
    pitch = round_up(stride + 2 * rim, _DOWN["COLUMNS"])
    lines = source.new_empty((images, octave.count, rows, pitch))
    shared = source, lines, octave.width, octave.height, tile.x, tile.y, rows, pitch, taps, rim
    _blur_down[pitch // _DOWN["COLUMNS"], rows // _DOWN["ROWS"], images](*shared, **_DOWN)
    _blur_across[stride // _ACROSS["COLUMNS"], rows // _ACROSS["ROWS"], images](
        *(*shared, tile.differences, tile.width, tile.height, seed, octave.seed),
        *(halves, halves.shape[1], places),
        **_ACROSS,
    )


@kernel
def _blur_down(
    source: tl.tensor,
    lines: tl.tensor,
    width: tl.int32,
    height: tl.int32,
    left: tl.int32,
    top: tl.int32,
    rows: tl.int32,
    pitch: tl.int32,
    TAPS: tl.constexpr,
    RIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Each thread holds a stretch of one column in registers, and blurs it to every level."""
    x, y = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.program_id(1) * ROWS
    image = tl.program_id(2).to(tl.int64)
    # Beyond its edges the image is mirrored, again and again.
    period = tl.maximum(2 * width - 2, 1)
    phase = tl.abs(left + x - RIM) % period
    source += image * width * height + tl.minimum(phase, period - phase)
    period = tl.maximum(2 * height - 2, 1)
    row = ((top + y - RIM) % period + period) % period
    column: tl.tuple = ()
    for _ in tl.static_range(ROWS + 2 * RIM):
        column += (tl.load(source + tl.minimum(row, period - row) * width),)
        row = tl.where(row + 1 < period, row + 1, 0)
    lines += image * len(TAPS) * rows * pitch + y * pitch + x
    for i in tl.static_range(ROWS):
        for level in tl.static_range(len(TAPS)):
            tl.store(lines + (level * rows + i) * pitch, _weigh(column, RIM + i, TAPS, level))


@kernel
def _weigh(values: tl.tuple, CENTRE: tl.constexpr, TAPS: tl.constexpr, LEVEL: tl.constexpr) -> tl.tensor:
    """Left to itself, the compiler fuses different products for different pixels, and tiles would show."""
    total = values[CENTRE] * TAPS[LEVEL][0]
    for k in tl.static_range(1, len(TAPS[LEVEL])):
        total = tl.fma(values[CENTRE - k] + values[CENTRE + k], TAPS[LEVEL][k], total)
    return total


@kernel
def _blur_row(line: tl.tensor, TAPS: tl.constexpr, LEVEL: tl.constexpr, RIM: tl.constexpr) -> tl.tensor:
    """Each thread blurs four neighbouring pixels, which share nearly all their loads."""
    values: tl.tuple = ()
    for shift in tl.static_range(-RIM, RIM + 1, 4):
        even, odd = tl.split(tl.reshape(tl.load(line + shift), (line.numel // 4, 2, 2)))
        first, third = tl.split(even)
        second, fourth = tl.split(odd)
        values += (first, second, third, fourth)
    even = tl.join(_weigh(values, RIM, TAPS, LEVEL), _weigh(values, RIM + 2, TAPS, LEVEL))
    odd = tl.join(_weigh(values, RIM + 1, TAPS, LEVEL), _weigh(values, RIM + 3, TAPS, LEVEL))
    return tl.reshape(tl.join(even, odd), line.shape)


@kernel
def _blur_across(
    source: tl.tensor,
    lines: tl.tensor,
    width: tl.int32,
    height: tl.int32,
    left: tl.int32,
    top: tl.int32,
    rows: tl.int32,
    pitch: tl.int32,
    TAPS: tl.constexpr,
    RIM: tl.constexpr,
    differences: tl.tensor,
    tile_width: tl.int32,
    tile_height: tl.int32,
    seed: tl.tensor,
    SEED: tl.constexpr,
    halves: tl.tensor,
    length: tl.int64,
    places: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Finishes the levels, and writes their differences, the pyramid's share and the next octave's source."""
    image, lane = tl.program_id(2).to(tl.int64), tl.arange(0, ROWS * COLUMNS)
    x, y = tl.program_id(0) * COLUMNS + lane % COLUMNS, tl.program_id(1) * ROWS + lane // COLUMNS
    inside = (x < tile_width) & (y < tile_height)
    pitch = pitch // 4 * 4  # shows the compiler that loads can be 16 bytes wide
    lines += image * len(TAPS) * rows * pitch + y * pitch + x + RIM
    levels: tl.tuple = (tl.load(source + image * width * height + (top + y) * width + left + x, inside, 0.0),)
    for level in tl.static_range(len(TAPS)):
        levels += (_blur_row(lines + level * rows * pitch, TAPS, level, (len(TAPS[level]) + 2) // 4 * 4),)

    span = tl.num_programs(0) * COLUMNS
    differences += (image * (len(TAPS) - 1) * rows + y) * span + x
    for level in tl.static_range(1, len(TAPS)):
        tl.store(differences + (level - 1) * rows * span, levels[level + 1] - levels[level])
    x, y = x + left, y + top
    seed += (image * ((height + 1) // 2) + (y >> 1)) * ((width + 1) // 2) + (x >> 1)
    tl.store(seed, levels[SEED + 1], inside & ((x | y) & 1 == 0))
    for level in tl.static_range(len(TAPS)):
        shift = tl.load(places + 4 * level + 1).to(tl.int32) - 1
        if shift >= 0:
            offset, stride = tl.load(places + 4 * level + 2), tl.load(places + 4 * level + 3)
            word = halves + image * length + 2 * (offset + (y >> shift) * stride + (x >> shift))
            units, kept = (levels[level] * _UNITS + _ZERO).to(tl.int16), inside & ((x | y) & shift == 0)
            tl.store(word, units, kept)
            tl.store(word + (1 - 2 * stride), units, kept & (y > 0))  # the lower half of the word above
