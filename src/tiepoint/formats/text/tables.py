"""Large tables of numbers to and from text, a block at a time.

Most of a feature is its descriptor's bytes, so those are written from a table of their 256 texts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np

from tiepoint.core.errors import TiepointError

_BLOCK = 1 << 18  # numbers that are written at once, or characters that are read
_ONLY_NUMBERS = "it must hold only numbers between spaces"


class Columns(NamedTuple):
    """(N, K) `values`, the text before each of a row's K numbers, and their % format.

    Without a format, a number is the shortest text that restores it, and `missing` if it is not finite.
    """

    values: np.ndarray
    marks: Sequence[bytes]
    style: bytes = b""
    missing: bytes = b""


def text_of_rows(*groups: Columns) -> Iterator[bytes]:
    """Each row of the groups, side by side."""
    groups = tuple(group for group in groups if group.marks)
    step = _BLOCK // sum(len(group.marks) for group in groups) + 1
    for blocks in zip(*(_padded_cells(group, step) for group in groups), strict=True):
        yield np.hstack([block.view(np.uint8) for block in blocks]).tobytes().translate(None, b"\0")


def numbers_of(text: TextIO) -> Iterator[np.ndarray]:
    """All the numbers between white space, as float64. Refuses any other word, and one that is not finite."""
    cut = ""  # the last word of a block may go on in the next
    while block := text.read(_BLOCK):
        block = cut + block
        cut = "" if block[-1].isspace() else block.rsplit(maxsplit=1)[-1]
        if len(cut) > _BLOCK:
            raise TiepointError(f"{_ONLY_NUMBERS}, not {cut[:40]!r}...")
        yield _numbers(block.removesuffix(cut))
    yield _numbers(cut)


def _padded_cells(group: Columns, step: int) -> Iterator[np.ndarray]:
    """Blocks of `step` rows, as strings of one length that end in zero bytes."""
    marks, known = np.array(group.marks), None
    if group.values.dtype == np.uint8:
        kinds, kind = np.unique(marks, return_inverse=True)
        known, offsets = np.strings.add(kinds[:, None], _cells(np.arange(256), group)).ravel(), 256 * kind
    for start in range(0, len(group.values), step):
        block = np.ascontiguousarray(group.values[start : start + step])
        yield np.strings.add(marks, _cells(block, group)) if known is None else known.take(offsets + block)


def _cells(values: np.ndarray, group: Columns) -> np.ndarray:
    if group.style or values.dtype.kind != "f":
        style = group.style or b"%r"
        return np.array([style % value for value in values.ravel().tolist()]).reshape(values.shape)
    cells = values.astype(bytes)
    # Narrow floats take exponents sooner than Python's do.
    exponents = np.strings.find(cells, b"e") >= 0
    cells[exponents] = cells[exponents].astype(np.float64)
    cells[~np.isfinite(values)] = group.missing
    return cells


def _numbers(text: str) -> np.ndarray:
    try:
        numbers = np.array(text.split(), np.float64)
    except ValueError as error:
        raise TiepointError(f"{_ONLY_NUMBERS} ({str(error)[:80]})") from None
    if not np.isfinite(numbers).all():
        raise TiepointError("it holds a NaN or infinite value")
    return numbers
