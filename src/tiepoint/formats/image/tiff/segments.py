"""Cutting planes into a TIFF's strips or tiles, a few rows at a time, and making overviews on the way."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import imagecodecs
import numpy as np

from tiepoint.compute import threads
from tiepoint.formats.image.pixels import Covered, Pixels, read_covered, strips_of
from tiepoint.formats.image.source import ImageSource
from tiepoint.formats.image.spool import Spool

_STRIP_BYTES = 256 << 10
_TALLEST_STRIP = 128


@dataclass(frozen=True)
class Storage:
    """How a page's pixels are stored: in tiles of a side or in strips, with Deflate, and as differences."""

    tile: int | None
    compressed: bool
    predictor: bool = False

    def rows(self, shape: tuple[int, ...], dtype: np.dtype) -> int:
        """The height of a segment; a power of two."""
        fitting = max(_STRIP_BYTES // (math.prod(shape[1:]) * dtype.itemsize), 1)
        return self.tile or min(1 << fitting.bit_length() - 1, _TALLEST_STRIP)

    def segments(self, strip: np.ndarray) -> list[bytes | np.ndarray]:
        """Those of some whole rows of a page, as tifffile's writer takes them."""
        tall, wide = self.rows(strip.shape, strip.dtype), self.tile or strip.shape[1]
        if not (self.compressed or self.tile):
            return [_packed(strip).tobytes() if strip.dtype == bool else strip]
        corners = [(y, x) for y in range(0, len(strip), tall) for x in range(0, strip.shape[1], wide)]
        blocks = [strip[y : y + tall, x : x + wide] for y, x in corners]
        return list(threads.run(self._deflated, blocks) if self.compressed else blocks)

    def _deflated(self, block: np.ndarray) -> bytes:
        if self.tile and block.shape[:2] != (self.tile, self.tile):
            block = np.pad(block, [(0, self.tile - n) for n in block.shape[:2]] + [(0, 0)] * (block.ndim - 2))
        block = np.ascontiguousarray(_packed(block))
        return imagecodecs.deflate_encode(
            imagecodecs.delta_encode(block, axis=1) if self.predictor else block, level=1
        )


class Level:
    """One resolution of a series, which gathers its mask and the next level while it is written.

    Attributes:
        mask: the segments of a mask page for the last plane. `gaps` says whether that has any fill.
        halves: each plane at half the size, if there is a `spool` to keep them in.
    """

    def __init__(self, source: ImageSource, storage: Storage, masked: bool, spool: Spool | None) -> None:
        self.source, self.storage, self._masked, self._spool = source, storage, masked, spool
        self.mask_storage = Storage(storage.tile, True)
        self.mask: list[bytes | np.ndarray] = []
        self.gaps = False
        self.halves: list[Pixels] = []

    def segments(self) -> Iterator[bytes | np.ndarray]:
        """Of every plane."""
        source, spool = self.source, self._spool
        half = (*(-(-length // 2) for length in source.shape[:2]), *source.shape[2:])
        for plane in map(source.plane, range(source.count)):
            kept = spool and (spool.reserve(half, source.dtype), spool.reserve(half[:2], np.dtype(bool)))
            self.halves += [Covered(*kept)] if kept else []  # the writer does not return after the last yield
            for rows in strips_of(plane, self.storage.tile or _TALLEST_STRIP):
                pixels, covered = read_covered(plane, rows)
                if self._masked:
                    self.gaps |= not covered.all()
                    self.mask += self.mask_storage.segments(covered)
                if kept:
                    kept[0].write(rows.start // 2, self._halved(pixels, covered))
                    kept[1].write(rows.start // 2, covered[::2, ::2])
                yield from self.storage.segments(_in_file_order(pixels, source))
                del pixels, covered  # before the next strip is made

    def _halved(self, pixels: np.ndarray, covered: np.ndarray) -> np.ndarray:
        """Means of 2 × 2 blocks. Classes, and blocks that are not all data, keep their first pixel."""
        half, rows, columns = pixels[::2, ::2].copy(), len(pixels) // 2 * 2, pixels.shape[1] // 2 * 2
        if self.source.metadata.indexed or self.source.metadata.classes or not (rows and columns):
            return half
        valid = self.source.valid(pixels, covered)
        valid = valid[:rows:2] & valid[1:rows:2]
        whole = valid[:, :columns:2] & valid[:, 1:columns:2]
        small = pixels.dtype.kind in "ui" and pixels.itemsize <= 2
        wide = np.dtype(f"i{2 * pixels.itemsize}" if small else np.float64)
        with np.errstate(all="ignore"):
            sums = np.add(pixels[:rows:2], pixels[1:rows:2], dtype=wide)
            sums = sums[:, :columns:2] + sums[:, 1:columns:2]
            means = sums + 2 >> 2 if small else sums / 4 if pixels.dtype.kind == "f" else np.rint(sums / 4)
            where = True if whole.all() else whole if pixels.ndim == 2 else whole[..., None]
            np.copyto(half[: rows // 2, : columns // 2], means, "unsafe", where)
        return half


def _in_file_order(pixels: np.ndarray, source: ImageSource) -> np.ndarray:
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if not source.header.alpha or (place := source.metadata.alpha_place) is None:
        return pixels
    return np.insert(pixels[..., :-1], place, pixels[..., -1], axis=2)


def _packed(block: np.ndarray) -> np.ndarray:
    return np.packbits(block.reshape(len(block), -1), axis=1) if block.dtype == bool else block
