"""Keeping pixels on disk that would not fit in memory."""

import contextlib
import math
import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.formats.image.pixels import Covered, Pixels, Window, bounded, read_covered, strips_of


class Spool:
    """One nameless temporary file for any number of images, for use on any thread."""

    def __init__(self) -> None:
        with _blaming_the_folder():
            self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.lock, self._end = threading.Lock(), 0

    def reserve(self, shape: tuple[int, ...], dtype: np.dtype) -> "Spooled":
        """Room for an image, whose rows must be written before they are read."""
        with self.lock:
            start, self._end = self._end, self._end + math.prod(shape) * dtype.itemsize
        return Spooled(self, start, shape, dtype)

    def keep(self, pixels: Pixels) -> "Spooled":
        """A copy of an image."""
        kept = self.reserve(pixels.shape, pixels.dtype)
        for rows in strips_of(pixels):
            kept.write(rows.start, pixels[rows, :])
        return kept

    def keep_covered(self, pixels: Pixels) -> Covered:
        """A copy of an image and of its mask."""
        kept = self.reserve(pixels.shape, pixels.dtype), self.reserve(pixels.shape[:2], np.dtype(bool))
        for rows in strips_of(pixels, 256):
            for target, values in zip(kept, read_covered(pixels, rows), strict=True):
                target.write(rows.start, values)
        return Covered(*kept)


@dataclass(frozen=True, eq=False)
class Spooled:
    """`Pixels` in a spool."""

    spool: Spool
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def write(self, top: int, rows: np.ndarray) -> None:
        """Stores whole rows."""
        data = np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data
        with self.spool.lock, _blaming_the_folder():
            self.spool.file.seek(self._offset(top))
            while data:
                data = data[self.spool.file.write(data) :]

    def __getitem__(self, window: Window) -> np.ndarray:
        rows, columns = bounded(window, self.shape)
        shape, start = (max(rows.stop - rows.start, 0), *self.shape[1:]), self._offset(rows.start)
        if not shape[0]:
            return np.empty(shape, self.dtype)[:, columns]
        # Mapped for this read alone, since every page that a lasting map has touched counts as our memory.
        first = start - start % mmap.ALLOCATIONGRANULARITY
        length = self._offset(rows.stop) - first
        data = mmap.mmap(self.spool.file.fileno(), length, access=mmap.ACCESS_READ, offset=first)
        return np.ndarray(shape, self.dtype, data, start - first)[:, columns].copy()

    def _offset(self, row: int) -> int:
        return self.start + row * math.prod(self.shape[1:]) * self.dtype.itemsize


@contextlib.contextmanager
def _blaming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TiepointError(
            f"cannot keep a large image in the temporary folder {tempfile.gettempdir()!r}: "
            f"{str(error.strerror).lower()}; TMPDIR can name another"
        ) from error
