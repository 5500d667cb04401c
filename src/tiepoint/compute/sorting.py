"""A stable order of float32 values. A radix sort is several times faster here than NumPy's."""

import numpy as np

from tiepoint.compute.kernel import kernel

_DIGIT = 11  # bits


def ascending(values: np.ndarray) -> np.ndarray:
    """Row numbers, lowest value first."""
    return descending(-values)


def descending(values: np.ndarray) -> np.ndarray:
    """Row numbers, highest value first."""
    pattern = values.astype(np.float32, copy=False).view(np.int32)
    keys = np.empty((2, len(values)), np.int64)
    _radix_sort(pattern.copy(), keys, np.zeros((3, 1 << _DIGIT), np.int64))
    return keys[1] & 0xFFFFFFFF


@kernel
def _radix_sort(pattern: np.ndarray, keys: np.ndarray, starts: np.ndarray) -> None:
    """Leaves in the low halves of `keys[1]` the rows of floats' bit patterns, highest first."""
    for i in range(len(pattern)):
        key = (pattern[i] ^ (~pattern[i] >> 31 & 0x7FFFFFFF)) & 0xFFFFFFFF
        keys[0, i] = key << 32 | i
        for digit in range(3):
            starts[digit, key >> digit * _DIGIT & (1 << _DIGIT) - 1] += 1
    for digit in range(3):
        source, target, start, total = keys[digit % 2], keys[1 - digit % 2], starts[digit], 0
        for value in range(len(start)):
            start[value], total = total, total + start[value]
        for key in source:
            value = (key >> 32 & 0xFFFFFFFF) >> digit * _DIGIT & (1 << _DIGIT) - 1
            target[start[value]] = key
            start[value] += 1
