"""Arrays for kernels to work in."""

import math
import threading

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64
_KEPT_BYTES = 16 << 20
_NOTHING = np.empty(0, np.uint8)
_kept = threading.local()


def round_up(count: int, multiple: int) -> int:
    """The first multiple of `multiple` from `count` on."""
    return -(-count // multiple) * multiple


def aligned(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that starts on a cache line, where vector loads are fastest."""
    size = _bytes(shape, dtype)
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def scratch(name: str, shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An aligned array that this thread gets again under the same name, so its pages stay mapped.

    It holds zeros at first, and later whatever was left in it. One over 16 MiB is not kept.
    """
    raw, request, array = vars(_kept).get(name, (_NOTHING, None, None))
    if request == (shape, dtype):
        return array
    if len(raw) < (size := _bytes(shape, dtype)):
        raw = aligned(size, np.uint8)
        raw.fill(0)
    array = np.ndarray(shape, dtype, raw)
    if size <= _KEPT_BYTES:
        vars(_kept)[name] = raw, (shape, dtype), array
    return array


def _bytes(shape: int | tuple[int, ...], dtype: DTypeLike) -> int:
    return (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
