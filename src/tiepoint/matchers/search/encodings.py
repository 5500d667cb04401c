"""Descriptors as the 32-bit words and offsets that the search kernels add up.

| Descriptors | A word holds | A step adds |
|---|---|---|
| bytes up to 127 | four bytes | q · (126 - 2t), which fits a signed byte; the offsets complete the square |
| other bytes | two 16-bit numbers | q · (126 - 2t), likewise |
| real numbers | one float32 | (q - t)², which cannot cancel as a difference of norms does |
| bit strings | 32 bits | the number of differing bits |

Floats that are not negative sort as their bits do, so the kernels compare every distance as an integer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import aligned, round_up
from tiepoint.compute.kernel import kernel
from tiepoint.compute.vector import LANES, Vector, as_floats, as_ints, count_ones, dot2, dot4
from tiepoint.core.errors import TiepointError, check_name
from tiepoint.core.features import METRICS
from tiepoint.matchers.search.kernels import BLOCK, Kernels, kernels_for

# The offset of padding, and more than any true distance. As a float it is 2.
FAR = 2**30
_SHIFT = 126


@dataclass(frozen=True)
class Encoded:
    """One set of descriptors, padded to whole blocks, in both of its roles."""

    count: int
    queries: np.ndarray
    query_offsets: np.ndarray
    targets: np.ndarray
    target_offsets: np.ndarray


@dataclass(frozen=True)
class Encoding:
    """Two sets, the kernels that compare them, and the way from the kernels' integers to distances."""

    a: Encoded
    b: Encoded
    kernels: Kernels
    decode: Callable[[np.ndarray], np.ndarray]

    def distances(self, totals: np.ndarray) -> np.ndarray:
        """Float64 distances; infinite where there was no neighbour."""
        return np.where(totals < FAR, self.decode(np.minimum(totals, FAR)), np.inf)


def encode(a: np.ndarray, b: np.ndarray, metric: str) -> Encoding:
    """The fastest exact encoding of two sets of descriptors."""
    _check(a, b, metric)
    if metric == "hamming":
        first, second = (_plain(np.packbits(x, axis=1) if x.dtype == bool else x, np.uint8) for x in (a, b))
        return Encoding(first, second, kernels_for(_bit_step), lambda totals: totals)
    if a.dtype == np.uint8 and a.shape[1] * 255**2 < FAR:
        small = max(a.max(initial=0), b.max(initial=0)) < 128
        kind, step = (np.int8, _byte_step) if small else (np.int16, _short_step)
        return Encoding(_integers(a, kind), _integers(b, kind), kernels_for(step), np.sqrt)
    return _floats(a, b)


def panels_of(rows: np.ndarray) -> np.ndarray:
    """(N, words) as (N / LANES, words, LANES), with consecutive rows in the lanes of a panel."""
    return _copy(rows.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1))


def transposed_panels_of(rows: np.ndarray) -> np.ndarray:
    """Likewise, with `LANES` consecutive rows in one lane of consecutive panels."""
    words = rows.shape[1]
    return _copy(rows.reshape(-1, LANES, LANES * words).transpose(0, 2, 1)).reshape(-1, words, LANES)


def _copy(array: np.ndarray) -> np.ndarray:
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def _check(a: np.ndarray, b: np.ndarray, metric: str) -> None:
    check_name("metric", metric, METRICS)
    for x in (a, b):
        if x.ndim != 2 or (len(x) and not x.shape[1]):
            raise TiepointError(f"descriptors must have shape (N, D) with D above 0, not {x.shape}")
        if metric == "hamming" and x.dtype not in (np.uint8, bool):
            raise TiepointError(f"bit strings must be packed in uint8, or be booleans, not {x.dtype}")
        if x.dtype.kind not in "buif":
            raise TiepointError(f"descriptors must be real numbers, not {x.dtype}")
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            row = np.argwhere(~np.isfinite(x))[0, 0]
            raise TiepointError(f"descriptor {row} has a NaN or infinite value")
    if a.shape[1] != b.shape[1]:
        raise TiepointError(f"cannot match descriptors of different widths: {a.shape[1]} and {b.shape[1]}")
    if a.dtype != b.dtype and not a.dtype.kind == b.dtype.kind == "f":
        raise TiepointError(f"cannot match descriptors of different types: {a.dtype} and {b.dtype}")


def _padded(values: np.ndarray, kind: type) -> tuple[np.ndarray, np.ndarray]:
    """Whole blocks of whole words, and offsets that keep the padding far from everything."""
    count, width = values.shape
    rows, columns = round_up(count or 1, BLOCK), round_up(width or 1, 4 // np.dtype(kind).itemsize)
    padded: np.ndarray = np.zeros((rows, columns), kind)
    padded[:count, :width] = values
    offsets = np.zeros(rows, np.int32)
    offsets[count:] = FAR
    return padded, offsets


def _plain(values: np.ndarray, kind: type) -> Encoded:
    padded, offsets = _padded(values, kind)
    return Encoded(len(values), padded.view(np.int32), offsets, padded.view(np.int32), offsets)


def _integers(values: np.ndarray, kind: type) -> Encoded:
    queries, query_offsets = _padded(values, kind)
    targets, target_offsets = np.empty_like(queries), query_offsets.copy()
    _complete_squares(queries, query_offsets, targets, target_offsets)
    return Encoded(len(values), queries.view(np.int32), query_offsets, targets.view(np.int32), target_offsets)


def _floats(a: np.ndarray, b: np.ndarray) -> Encoding:
    if not (np.can_cast(a.dtype, np.float32) and np.can_cast(b.dtype, np.float32)) and len(a):
        # Centre before rounding, so that a large common offset costs no digits.
        centre = np.median(a[:: len(a) // 256 + 1], axis=0).astype(np.float64)
        a, b = a - centre, b - centre
    # A power of two brings every squared distance under 1 without rounding.
    largest = max(abs(float(end(initial=0))) for x in (a, b) for end in (x.min, x.max))
    power = math.frexp(largest)[1] + math.frexp(2 * math.sqrt(a.shape[1]))[1]
    first, second = (
        _plain(np.ldexp(x, -power, dtype=np.result_type(x, np.float32)), np.float32) for x in (a, b)
    )

    def decode(totals: np.ndarray) -> np.ndarray:
        return np.ldexp(np.sqrt(totals.view(np.float32), dtype=np.float64), power)

    return Encoding(first, second, kernels_for(_float_step), decode)


@kernel
def _complete_squares(
    queries: np.ndarray, query_offsets: np.ndarray, targets: np.ndarray, target_offsets: np.ndarray
) -> None:
    """(q - t)² = q (q - 126) + t² + q (126 - 2t)"""
    for row in range(len(queries)):
        total = squares = np.int32(0)
        for column in range(queries.shape[1]):
            value = queries[row, column]
            total, squares = np.int32(total + value), np.int32(squares + value * value)
            targets[row, column] = _SHIFT - 2 * value
        query_offsets[row] += squares - _SHIFT * total
        target_offsets[row] += squares


@kernel(inline=True)
def _byte_step(total: Vector, query: Vector, target: Vector) -> Vector:
    return dot4(total, query, target)


@kernel(inline=True)
def _short_step(total: Vector, query: Vector, target: Vector) -> Vector:
    return dot2(total, query, target)


@kernel(inline=True)
def _float_step(total: Vector, query: Vector, target: Vector) -> Vector:
    difference = as_floats(query) - as_floats(target)
    return as_ints(as_floats(total) + difference * difference)


@kernel(inline=True)
def _bit_step(total: Vector, query: Vector, target: Vector) -> Vector:
    return total + count_ones(query ^ target)
