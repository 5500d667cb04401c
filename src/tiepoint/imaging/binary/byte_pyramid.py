"""The image in 8 bits, at sizes that fall by a factor of 1.2: what FAST and the binary descriptors read.

All levels share the image's centre, and each is the bilinear resampling of the one before, rounded once.
So the pyramid of a turned or mirrored image is exactly the turned or mirrored pyramid.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import aligned, round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item
from tiepoint.compute.pixels import (
    PIXELS,
    RUN,
    blend_bytes,
    bytes_above,
    load_pixels,
    load_runs,
    max_bytes,
    min_bytes,
    multiply_shorts,
    pick_bytes,
    store_high_bytes,
    store_pixels,
)
from tiepoint.compute.vector import splat
from tiepoint.core.errors import TiepointError
from tiepoint.imaging.intensity import LUMA, is_plain_bytes
from tiepoint.imaging.scale_space import PreparedImage

STEP = 1.2
OFFSET, STRIDE, WIDTH, HEIGHT, ZOOM, COLUMNS = 0, 1, 2, 3, 4, 6  # of a pyramid's table
_LINE = 64
_SMALLEST = 4  # pixels on a level's shorter side
_WELL_EXPOSED = 127  # grey levels that an 8-bit image must exceed in span to be read as it is
_RED, _BLUE = round(LUMA[0] * 2**15), int(LUMA[2] * 2**15)


@dataclass(frozen=True, eq=False)
class BytePyramid:
    """Levels end to end. Whole vectors may be read at any pixel; beyond a level's width they hold anything.

    Attributes:
        pixels: uint8.
        table: (K, COLUMNS) int32, a row for each level: its offset, stride, width, height, and the bits
            of a float32, its pixels per pixel of the image.
    """

    pixels: np.ndarray
    table: np.ndarray

    def level(self, k: int) -> np.ndarray:
        """A (height, width) view."""
        offset, stride, width, height = self.table[k, :ZOOM].tolist()
        return self.pixels[offset : offset + height * stride].reshape(height, stride)[:, :width]


def byte_image(space: PreparedImage) -> BytePyramid:
    """The first level alone.

    An 8-bit image that spans half of its range keeps its own grey levels, and needs no floats.
    Any other is stretched from 0 to 255.
    """
    return space.derived(_first_level)


def byte_pyramid(space: PreparedImage) -> BytePyramid:
    """All levels, down to a few pixels."""
    return space.derived(_all_levels)


def levels_left(space: PreparedImage, count: int) -> int:
    """How many of a pyramid's first `count` levels are as coarse as this copy of the image, or coarser."""
    return math.ceil(count - math.log(space.step, STEP))


@kernel(inline=True)
def moved(at: float, table: np.ndarray, side: int, source: int, target: int) -> float:
    """A coordinate along the `WIDTH` or `HEIGHT` of one level, in another."""
    gain = np.int32(table[target, ZOOM]).view(np.float32) / np.int32(table[source, ZOOM]).view(np.float32)
    return (at - 0.5 * (table[source, side] - 1)) * gain + 0.5 * (table[target, side] - 1)


@functools.lru_cache(16)
def _plan(width: int, height: int) -> tuple[np.ndarray, int]:
    """The table, and the bytes that it needs."""
    rows: list[tuple[int, ...]] = []
    offset, w, h = _LINE, width, height
    while not rows or min(w, h) >= _SMALLEST:
        stride = round_up(w, _LINE) | _LINE  # an odd count of lines spreads rows over the cache
        rows.append((offset, stride, w, h, int(np.float32(STEP ** -len(rows)).view(np.int32)), 0))
        offset, w, h = offset + stride * h, (w - 1) * 5 // 6 + 1, (h - 1) * 5 // 6 + 1
    size = offset + stride + 2 * _LINE
    if size >= 2**31 or max(width, height) > 2**24:
        raise TiepointError(f"the image is {width} × {height}: too long for FAST and the binary descriptors")
    return np.array(rows, np.int32), size


def _first_level(space: PreparedImage) -> BytePyramid:
    table, size = _plan(*space.size)
    pyramid, image = BytePyramid(aligned(size, np.uint8), table[:1]), space.image
    level = pyramid.level(0)
    if is_plain_bytes(image) and (image.bands in (1, 3) or image.band is not None):
        pixels = np.atleast_3d(image.pixels)
        if image.bands == 1 or image.band is not None:
            level[:] = pixels[..., image.band or 0]
        else:
            colours = np.ascontiguousarray(pixels).reshape(len(level), -1)
            colours.flags.writeable = False  # copied or not, one signature
            _luma(colours, pyramid.pixels, table)
        if _spans(pyramid.pixels, table, _WELL_EXPOSED):
            return pyramid
    quantise(space.grey, pyramid.pixels, int(table[0, OFFSET]), int(table[0, STRIDE]))
    return pyramid


def _all_levels(space: PreparedImage) -> BytePyramid:
    pixels, table = byte_image(space).pixels, _plan(*space.size)[0]
    stride = int(table[0, STRIDE])
    starts = scratch("resampling starts", stride // (RUN // 2), np.int32)
    _shrink(pixels, table, starts, scratch("resampling rows", (4, 2 * stride), np.uint8))
    return BytePyramid(pixels, table)


@kernel
def _luma(colours: np.ndarray, pixels: np.ndarray, table: np.ndarray) -> None:
    for y in range(len(colours)):
        source, row = colours[y], pixels[table[0, OFFSET] + y * table[0, STRIDE] :]
        for x in range(len(source) // 3):
            red, green, blue = item(source, 3 * x), item(source, 3 * x + 1), item(source, 3 * x + 2)
            total = np.int32(red) * _RED + np.int32(green) * (2**15 - _RED - _BLUE) + np.int32(blue) * _BLUE
            row[x] = (total + 2**14) >> 15


@kernel
def quantise(grey: np.ndarray, pixels: np.ndarray, offset: int, stride: int) -> None:
    """Writes (H, W) intensities into flat `pixels` as bytes: 0 to 1 become 0 to 255."""
    for y in range(len(grey)):
        source, row = grey[y], pixels[offset + y * stride :]
        for x in range(len(source)):
            value = source[x] * np.float32(255) + np.float32(0.5)
            value = value if value > 0 else np.float32(0)
            row[x] = np.int32(value if value < 255 else np.float32(255))


@kernel
def _spans(pixels: np.ndarray, table: np.ndarray, span: int) -> bool:
    """Whether the darkest and the brightest 2×2 block of the first level differ by more than `span`."""
    stride, width, low, high = table[0, STRIDE], table[0, WIDTH], 255, 0
    for y in range(table[0, HEIGHT] - 1):
        for x in range(0, width - 1, PIXELS):
            at = table[0, OFFSET] + y * stride + x
            a, b = load_pixels(pixels, at), load_pixels(pixels, at + 1)
            c, d = load_pixels(pixels, at + stride), load_pixels(pixels, at + stride + 1)
            least = min_bytes(min_bytes(a, b), min_bytes(c, d))
            most = max_bytes(max_bytes(a, b), max_bytes(c, d))
            inside = -1 if width - 1 - x >= PIXELS else (1 << (width - 1 - x)) - 1
            while bytes_above(least, splat(high * 0x01010101)) & inside:
                high += 1
            while bytes_above(splat(low * 0x01010101), most) & inside:
                low -= 1
        if high - low > span:
            return True
    return False


@kernel(inline=True)
def _source_of(index: int, length: int, source_length: int) -> tuple[int, int]:
    """The pixel before a sample, and the sixteenths that the pixel after it weighs."""
    tenths = 12 * index - 6 * (length - 1) + 5 * (source_length - 1)
    return tenths // 10, (16 * (tenths % 10) + 5) // 10


@kernel
def _shrink(pixels: np.ndarray, table: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> None:
    """Fills every level after the first.

    `rows` holds, for each column of the new level, which two bytes of a run it reads, their weights, and
    its value in the last even and the last odd row of the source, as a short.
    """
    pitch, outputs = rows.shape[1], RUN // 2
    for level in range(1, len(table)):
        width, height = table[level, WIDTH], table[level, HEIGHT]
        for x in range((width + PIXELS // 2 - 1) & -(PIXELS // 2)):
            column, weight = _source_of(min(x, width - 1), width, table[level - 1, WIDTH])
            if x % outputs == 0:
                starts[x // outputs] = column
            pick = column - starts[x // outputs]
            rows[0, 2 * x], rows[0, 2 * x + 1] = pick, pick + 1
            rows[1, 2 * x], rows[1, 2 * x + 1] = 16 - weight, weight
        done = 0
        for y in range(height):
            row, weight = _source_of(y, height, table[level - 1, HEIGHT])
            for fresh in range(max(row, done), row + 2):
                source = table[level - 1, OFFSET] + fresh * table[level - 1, STRIDE]
                line = (2 + (fresh & 1)) * pitch
                for at in range(0, 2 * width, PIXELS):
                    pairs = pick_bytes(load_runs(pixels, source, starts, at >> 4), load_pixels(rows, at))
                    store_pixels(rows, line + at, blend_bytes(pairs, load_pixels(rows, pitch + at)))
            done, target = row + 2, table[level, OFFSET] + y * table[level, STRIDE]
            odd_weight = 16 - weight if row & 1 else weight
            of_even, of_odd = splat((16 - odd_weight) * 0x10001), splat(odd_weight * 0x10001)
            for at in range(0, 2 * width, PIXELS):
                even = multiply_shorts(load_pixels(rows, 2 * pitch + at), of_even)
                odd = multiply_shorts(load_pixels(rows, 3 * pitch + at), of_odd)
                store_high_bytes(pixels, target + (at >> 1), even + odd + 0x00800080)
