"""Pixels that are read a window at a time, so that an image may be larger than memory."""

import abc
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

HUGE = 32_000_000  # pixels; a larger image is read, matched and written in pieces
_STRIP_BYTES = 4 << 20

Window: TypeAlias = tuple[slice, slice]  # rows and columns


class Pixels(Protocol):
    """An (H, W) or (H, W, C) array, or anything that gives windows of one as `pixels[rows, columns]`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, window: Window, /) -> np.ndarray: ...


class Covering(abc.ABC):
    """`Pixels` of which some may be only fill, such as those beside a warped image."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]: ...
    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype: ...

    @abc.abstractmethod
    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """A window's pixels, and the (H, W) mask of those that are not fill."""

    def __getitem__(self, window: Window) -> np.ndarray:
        return self.read(*window)[0]


@dataclass(frozen=True, eq=False)
class Covered(Covering):
    """Pixels beside their mask."""

    pixels: Pixels
    mask: Pixels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        return self.pixels[rows, columns], self.mask[rows, columns]


@dataclass(frozen=True, eq=False)
class Computed:
    """`Pixels` that a function gives for a window, whose slices have both their ends."""

    compute: Callable[[slice, slice], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, window: Window) -> np.ndarray:
        return self.compute(*bounded(window, self.shape))


@dataclass(frozen=True, eq=False)
class Derived(Covering):
    """Pixels and their mask as a function of others'. The function works pixel by pixel."""

    source: Pixels
    derive: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    like: np.ndarray  # one pixel of the result

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[:2] + self.like.shape[2:]

    @property
    def dtype(self) -> np.dtype:
        return self.like.dtype

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        return self.derive(*read_covered(self.source, rows, columns))


def window_of(pixels: Pixels, top: int, left: int, height: int, width: int) -> Pixels:
    """A rectangle of some pixels, which is read only where it is sliced."""

    def read(rows: slice, columns: slice) -> np.ndarray:
        return pixels[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]

    if isinstance(pixels, np.ndarray):
        return pixels[top : top + height, left : left + width].copy()
    return Computed(read, (height, width, *pixels.shape[2:]), pixels.dtype)


def read_covered(
    pixels: Pixels, rows: slice = slice(None), columns: slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """`Covering.read` for any pixels."""
    if isinstance(pixels, Covering):
        return pixels.read(rows, columns)
    window = pixels[rows, columns]
    return window, np.broadcast_to(True, window.shape[:2])


def read_whole(pixels: Pixels) -> Covered:
    """All the pixels, in memory."""
    return Covered(*read_covered(pixels))


def mapped(function: Callable[..., np.ndarray], *sources: Pixels) -> Pixels:
    """A function that works pixel by pixel, of some pixels of one size."""
    if all(isinstance(source, np.ndarray) for source in sources):
        return function(*sources)
    like = function(*(np.zeros((1, 1, *source.shape[2:]), source.dtype) for source in sources))
    shape = sources[0].shape[:2] + like.shape[2:]
    return Computed(lambda *window: function(*(source[window] for source in sources)), shape, like.dtype)


def stacked(planes: Sequence[Pixels]) -> Pixels:
    """Planes as the bands of one."""
    return mapped(lambda *windows: np.dstack(windows), *planes) if len(planes) > 1 else planes[0]


def with_alpha(pixels: np.ndarray, opaque: np.ndarray) -> np.ndarray:
    """Pixels with a mask as their last channel."""
    bands = np.atleast_3d(pixels)
    if bands.shape[2] > 3:
        return np.dstack([bands, (opaque > 0) * opaque_value(pixels.dtype)])
    joined = np.empty((*bands.shape[:2], bands.shape[2] + 1), bands.dtype)
    for band in range(bands.shape[2]):  # several times as fast as copying so few channels at once
        joined[..., band] = bands[..., band]
    np.multiply(opaque > 0, opaque_value(pixels.dtype), out=joined[..., -1])
    return joined


def opaque_value(dtype: np.dtype) -> Any:
    """The alpha of an opaque pixel."""
    return dtype.type(np.iinfo(dtype).max if dtype.kind in "iu" else 1)


def holds(dtype: np.dtype, value: float) -> bool:
    """Whether a value lies within a type's range."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    return dtype.kind == "f" or 0 <= value <= 1


def bounded(window: Window, shape: tuple[int, ...]) -> Window:
    """A window with both ends of its slices, inside an image."""
    return slice(*window[0].indices(shape[0])[:2]), slice(*window[1].indices(shape[1])[:2])


def strips_of(pixels: Pixels, multiple: int = 128) -> Iterator[slice]:
    """The rows of whole strips of a handy size."""
    row_bytes = math.prod(pixels.shape[1:]) * pixels.dtype.itemsize
    rows = max(_STRIP_BYTES // (row_bytes * multiple), 1) * multiple
    return (slice(top, min(top + rows, pixels.shape[0])) for top in range(0, pixels.shape[0], rows))


def is_huge(size: Sequence[int]) -> bool:
    """Whether an image of a size, or a stack of a size and a count, is too large to treat whole."""
    return math.prod(size) > HUGE
