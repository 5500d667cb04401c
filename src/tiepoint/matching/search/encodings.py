"""Descriptors as the 32-bit words and offsets that the search kernels add up.

| Descriptors | A word holds | The steps add up |
|---|---|---|
| bytes up to 127 | four bytes | -q · t, and terms that the offsets cancel as they complete the square |
| other bytes | four with VNNI, else two of 16 bits | the same |
| real numbers | one float32 | (q - t)², which cannot cancel as a difference of norms does |
| bit strings | 32 bits | the number of differing bits |

Floats that are not negative sort as their bits do, so the kernels compare every distance as an integer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import aligned, round_up
from tiepoint.compute.vector import LANES
from tiepoint.core.errors import TiepointError, check_name
from tiepoint.core.features import METRICS
from tiepoint.matching.search import steps, tables
from tiepoint.matching.search.kernels import BLOCK, FAR, Kernels, kernels_for

# Flipping these bits of a word negates the numbers in it: q becomes 127 - q, or -1 - q.
_LOW_SEVEN, _ALL = 0x7F7F7F7F, -1


@dataclass(frozen=True)
class Encoded:
    """One set of descriptors, padded to whole blocks, as rows of queries and as panels of targets."""

    count: int
    queries: np.ndarray
    query_offsets: np.ndarray
    panels: np.ndarray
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


def encode_descriptors(a: np.ndarray, b: np.ndarray, metric: str) -> Encoding:
    """The fastest exact encoding of two sets of descriptors."""
    _check(a, b, metric)
    if metric == "hamming":
        first, second = (_plain(np.packbits(x, axis=1) if x.dtype == bool else x, np.uint8) for x in (a, b))
        kernels = kernels_for(steps.BITS)
        if steps.COUNTS_BY_TABLE and 4 * first.queries.shape[1] <= tables.MOST_BYTES:
            kernels = kernels._replace(scan=tables.scan)
        return Encoding(first, second, kernels, lambda totals: totals)
    if a.dtype == np.uint8 and a.shape[1] * 255**2 < FAR:
        if max(a.max(initial=0), b.max(initial=0)) < 128:
            return _integers(a, b, np.uint8, steps.SMALL_BYTES, (_LOW_SEVEN, _ALL))
        if steps.MULTIPLIES_WHOLE_BYTES:
            return _integers(a, b, np.uint8, steps.WHOLE_BYTES, (_LOW_SEVEN, _LOW_SEVEN))
        return _integers(a, b, np.int16, steps.SHORTS, (_ALL, _ALL))
    return _floats(a, b)


def panels_of(rows: np.ndarray) -> np.ndarray:
    """(N, words) as (N / LANES, words, LANES), with consecutive rows in the lanes of a panel."""
    return _copy(rows.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1))


def transposed(panels: np.ndarray) -> np.ndarray:
    """Panels rearranged so that each one's descriptors lie in one lane of `LANES` consecutive panels."""
    blocks = panels.reshape(len(panels) // LANES, LANES, -1, LANES)
    return _copy(blocks.transpose(0, 3, 2, 1)).reshape(panels.shape)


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
        if x.dtype.kind == "f" and x.itemsize > 4 and max(x.max(initial=0), -x.min(initial=0)) > 1e300:
            raise TiepointError("descriptors have values beyond 1e300, whose distances no float holds")
    if a.shape[1] != b.shape[1]:
        raise TiepointError(f"cannot match descriptors of different widths: {a.shape[1]} and {b.shape[1]}")
    if a.dtype.name != b.dtype.name and not a.dtype.kind == b.dtype.kind == "f":
        raise TiepointError(f"cannot match descriptors of different types: {a.dtype} and {b.dtype}")


def _plain(values: np.ndarray, kind: type, multiple: int = 2) -> Encoded:
    """Whole blocks of rows of a `multiple` of words, with offsets that keep the padding far from all."""
    count, width = values.shape
    rows, columns = round_up(count or 1, BLOCK), round_up(width or 1, 4 * multiple // np.dtype(kind).itemsize)
    padded: np.ndarray = np.zeros((rows, columns), kind)
    padded[:count, :width] = values
    words, offsets = padded.view(np.int32), np.zeros(rows, np.int32)
    offsets[count:] = FAR
    return Encoded(count, words, offsets, panels_of(words), offsets.copy())


def _integers(
    a: np.ndarray, b: np.ndarray, kind: type, accumulation: steps.Accumulation, masks: tuple[int, int]
) -> Encoding:
    """`masks` are the bits to flip in the even and the odd words of a query."""
    kernels, flips = kernels_for(accumulation), np.array(masks, np.int32)

    def prepare(values: np.ndarray) -> Encoded:
        side = _plain(values, kind, accumulation.words)
        kernels.complete_squares(side.panels, flips, side.query_offsets, side.target_offsets)
        side.queries.view(np.int64)[...] ^= flips.view(np.int64)
        return side

    return Encoding(prepare(a), prepare(b), kernels, np.sqrt)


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

    return Encoding(first, second, kernels_for(steps.FLOATS), decode)
