"""A stable order of float32 values. A radix sort is several times faster here than NumPy's."""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import local

_DIGIT = 11  # bits
_VALUES = 1 << _DIGIT


def ascending(values: np.ndarray) -> np.ndarray:
    """Row numbers, lowest value first."""
    return descending(-values)


def descending(values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Row numbers, highest value first. Given int64 `rows`, one for each value, it sorts those in place."""
    rows = np.arange(len(values)) if rows is None else rows
    _radix_sort(values.astype(np.float32).view(np.int32), rows, np.empty_like(rows))
    return rows


@kernel
def _radix_sort(pattern: np.ndarray, rows: np.ndarray, spare: np.ndarray) -> None:
    """By floats' bit patterns, highest first. A key travels in the upper half of its row."""
    starts = local((3, _VALUES), np.uint32)
    starts[:] = 0
    some, every = 0, -1
    for i in range(len(pattern)):
        key = (pattern[i] ^ (~pattern[i] >> 31 & 0x7FFFFFFF)) & 0xFFFFFFFF
        rows[i], some, every = key << 32 | rows[i], some | key, every & key
    source, target = rows, spare
    for digit in range(3):
        shift, start, total = 32 + digit * _DIGIT, starts[digit], 0
        mask = min(_VALUES, 1 << 64 - shift) - 1
        if (some ^ every) >> shift - 32 & mask:  # whole numbers, as FAST's scores, share a digit
            for key in source:
                start[np.uint64(key >> shift & mask)] += 1
            for value in range(mask + 1):
                start[value], total = total, total + start[value]
            for key in source:
                own = np.uint64(key >> shift & mask)
                target[start[own]] = key
                start[own] += 1
            source, target = target, source
    for i in range(len(rows)):
        rows[i] = source[i] & 0xFFFFFFFF
