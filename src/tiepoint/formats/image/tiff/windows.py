"""A TIFF page read a window at a time, so that it may be larger than memory."""

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, blaming_input, unchecked
from tiepoint.formats.image.pixels import Pixels, Window, bounded
from tiepoint.formats.image.spool import Spool

_BLOCK = (256, 2048)  # read at once from uncompressed rows
_CACHE_BYTES = 128 << 20
_READ_BYTES = 16 << 20


class TiffWindows:
    """The samples of a TIFF page as `Pixels`, for use on any thread.

    Tiles and uncompressed rows are read where they lie. Compressed strips are first unpacked into a temporary
    file, because a narrow window would otherwise decode each strip's whole width again. The window of all
    pixels is left to `whole`, which also keeps the page's own file open.
    """

    def __init__(self, path: PathLike, page: Any, whole: Callable[[], np.ndarray]) -> None:
        planes, _, height, width, samples = page.shaped
        self.shape = (height, width) if planes * samples == 1 else (height, width, planes * samples)
        self.dtype = np.dtype(page.dtype).newbyteorder("=")
        self._path, self._page, self._whole, self._lock = path, page, whole, threading.Lock()
        self._files = contextlib.ExitStack()
        weakref.finalize(self, self._files.close)
        if page.is_tiled:
            self._block = (page.tilelength, page.tilewidth)
            read = functools.partial(_read_tile, self._open(), self._lock, page, page.decode)
        elif page.is_final:
            self._block, rows = _BLOCK, (self._open(), page.dataoffsets[0], page.parent.byteorder)
            read = functools.partial(_read_rows, self._lock, page.shaped, self.dtype, *rows)
        else:
            self._block, unpacked = _BLOCK, functools.cache(functools.partial(_unpack, page, self.dtype))
            read = functools.partial(_read_unpacked, self._lock, unpacked, height)
        block_bytes = self._block[0] * self._block[1] * samples * self.dtype.itemsize
        self._read = functools.lru_cache(max(_CACHE_BYTES // block_bytes, 1))(read)

    def __getitem__(self, window: Window) -> np.ndarray:
        (top, bottom), (left, right) = ((span.start, span.stop) for span in bounded(window, self.shape))
        if (bottom - top, right - left) == self.shape[:2]:
            return self._whole()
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
            with blaming_input(self._path, "image"), unchecked():  # names the file and the cause
                raise
        return pixels.reshape(pixels.shape[:2] + self.shape[2:])

    def _open(self) -> BinaryIO:
        return self._files.enter_context(Path(self._path).open("rb", buffering=0))


def _unpack(page: Any, dtype: np.dtype) -> Pixels:
    """The planes of separate samples lie one below the other."""
    planes, _, height, width, samples = page.shaped
    kept, top = Spool().reserve((planes * height, width, samples), dtype), 0
    for strip in _strips(page):
        kept.write(top, strip)
        top += len(strip)
    return kept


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


def _read_unpacked(
    lock: threading.Lock, unpacked: Callable[[], Pixels], height: int, plane: int, row: int, column: int
) -> np.ndarray:
    with lock:
        kept = unpacked()
    top, left = plane * height + row * _BLOCK[0], column * _BLOCK[1]
    return kept[top : min(top + _BLOCK[0], (plane + 1) * height), left : left + _BLOCK[1]]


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
