"""Marking fill by a value, for formats that have no mask."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import BinaryIO

import numpy as np

from tiepoint.formats.image.source import ImageSource


class _UnfitError(Exception):
    """The pixels turned out not to suit the way in which they were being written."""


def write_marked(
    source: ImageSource, values: Sequence[float], file: BinaryIO, write: Callable[[ImageSource], None]
) -> None:
    """Writes a source with a no-data value in its fill: NaN, or the first of `values` that no pixel has.

    The pixels may be computed as they are written, so what suits them shows only on the way, and mostly in
    the first rows. Then the file starts again. With no fill, or no free value, it states none.
    """
    if source.header.nodata is None and not source.header.alpha:
        for value in [None, *([math.nan] if source.dtype.kind == "f" else values)]:
            with contextlib.suppress(_UnfitError):
                return write(_marked(source, value))
            file.seek(0)
            file.truncate()
    return write(source)


def _marked(source: ImageSource, value: float | None) -> ImageSource:
    def derive(pixels: np.ndarray, covered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if pixels is source.header.pixels or (value is None and covered.all()):
            return pixels, covered
        if value is None:
            raise _UnfitError
        inside = covered if pixels.ndim == 2 else covered[..., None]
        if not math.isnan(value):
            marked = pixels == pixels.dtype.type(value)
            if (marked != inside).all():  # as resampling leaves them, if the value is 0
                return pixels, covered
            if (marked & inside).any():
                raise _UnfitError
        return np.where(inside, pixels, pixels.dtype.type(value)), covered

    return source.derived(derive, nodata=value)
