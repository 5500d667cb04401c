"""A TIFF page read a window at a time, so that it may be larger than memory."""

import contextlib
import functools
import itertools
import math
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, reading
from tiepoint.formats.tiffs import with_alpha
from tiepoint.formats.windows import Pixels

_BLOCK = (256, 2048)  # read at once from uncompressed rows
_CACHE_BYTES = 128 << 20
_READ_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class Masked:
    """`Pixels` with those of a mask as their alpha channel."""

    pixels: Pixels
    mask: Pixels

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.pixels.shape[:2], math.prod(self.pixels.shape[2:]) + 1

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        return with_alpha(self.pixels[window], self.mask[window])


class TiffWindows:
    """The samples of a TIFF page as `Pixels`, for use on any thread.

    Tiles and uncompressed rows are read where they lie. Compressed strips are first unpacked into a temporary
    file, because a narrow window would otherwise decode each strip's whole width again.
    """

    def __init__(self, path: PathLike, page: Any) -> None:
        planes, _, height, width, samples = page.shaped
        self.shape = (height, width) if planes * samples == 1 else (height, width, planes * samples)
        self.dtype = np.dtype(page.dtype).newbyteorder("=")
        self._path, self._page, self._lock = path, page, threading.Lock()
        self._files = contextlib.ExitStack()
        weakref.finalize(self, self._files.close)
        if page.is_tiled:
            self._block = (page.tilelength, page.tilewidth)
            read = functools.partial(_read_tile, self._open(), self._lock, page, page.decode)
        else:
            self._block = _BLOCK
            rows = (
                (self._open(), page.dataoffsets[0], page.parent.byteorder)
                if page.is_final
                else self._unpack()
            )
            read = functools.partial(_read_rows, self._lock, page.shaped, self.dtype, *rows)
        block_bytes = self._block[0] * self._block[1] * samples * self.dtype.itemsize
        self._read = functools.lru_cache(max(_CACHE_BYTES // block_bytes, 1))(read)

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        (top, bottom, _), (left, right, _) = (
            window[0].indices(self.shape[0]),
            window[1].indices(self.shape[1]),
        )
        (planes, *_, samples), (height, width) = self._page.shaped, self._block
        pixels = np.empty((bottom - top, right - left, planes, samples), self.dtype)
        rows, columns = range(top // height, -(-bottom // height)), range(left // width, -(-right // width))
        try:
            for plane, row, column in itertools.product(range(planes), rows, columns):
                y, x = row * height - top, column * width - left
                target = pixels[max(y, 0) : y + height, max(x, 0) : x + width, plane]
                block = self._read(plane, row, column)[max(-y, 0) :, max(-x, 0) :]
                target[:] = block[: target.shape[0], : target.shape[1]]
        except Exception:
            with reading(self._path, "image"):  # names the file and the cause
                raise
        return pixels.reshape(pixels.shape[:2] + self.shape[2:])

    def _open(self) -> BinaryIO:
        return self._files.enter_context(Path(self._path).open("rb", buffering=0))

    def _unpack(self) -> tuple[BinaryIO, int, str]:
        file: Any = self._files.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        for strip in _strips(self._page):
            strip.astype(self.dtype, copy=False).tofile(file)
        return file, 0, "="


def _strips(page: Any) -> Iterator[np.ndarray]:
    for strip, (*_, top, _, _), shape in page.segments(maxworkers=1, buffersize=_READ_BYTES):
        yield (np.full(shape, page.nodata) if strip is None else strip)[0, : page.imagelength - top]


def _read_tile(
    file: BinaryIO, lock: threading.Lock, page: Any, decode: Any, plane: int, row: int, column: int
) -> np.ndarray:
    down, across = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
    index = (plane * down + row) * across + column
    with lock:
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index])
    tile, _, shape = decode(data or None, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
    return (np.full(shape, page.nodata, page.dtype) if tile is None else tile)[0]  # a sparse file omits tiles


def _read_rows(
    lock: threading.Lock,
    shaped: tuple[int, ...],
    dtype: np.dtype,
    file: Any,
    offset: int,
    order: Any,
    plane: int,
    row: int,
    column: int,
) -> np.ndarray:
    _, _, height, width, samples = shaped
    top, left = row * _BLOCK[0], column * _BLOCK[1]
    shape = (min(_BLOCK[0], height - top), min(_BLOCK[1], width - left), samples)
    block = np.empty(shape, dtype.newbyteorder(order))
    with lock:
        for y, line in enumerate(block, plane * height + top):
            file.seek(offset + (y * width + left) * samples * dtype.itemsize)
            if file.readinto(line.reshape(-1).view(np.uint8)) != line.nbytes:
                raise TiepointError("the file is truncated")
    return block
