"""Two classic text formats for features: Lowe's .key files and the Oxford group's affine regions.

Both are numbers between white space, after a header of two. Their tools ignore EXIF orientation, so both
hold stored pixels.
"""

import itertools
from typing import TextIO

import numpy as np

from tiepoint.core.errors import TiepointError, check_range
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.formats.access import PathLike, reading, text_in, unchecked, writing
from tiepoint.formats.interchange.conventions import as_stored, narrowed
from tiepoint.formats.text.tables import Columns, numbers_of, text_of_rows

RADIUS = 3.0  # of an Oxford region, in σ
_LOWE_LINE = 20  # numbers; some readers of .key files depend on it


def write_lowe(features: Features, path: PathLike) -> None:
    """Writes the count and length, then for each feature row, column, σ, angle and the descriptor."""
    with writing(path) as file:
        _check_holds(features)
        if features.descriptors.dtype != np.uint8:
            raise TiepointError("Lowe's format holds only descriptors of bytes, such as SIFT")
        keypoints, width = as_stored(features).keypoints, features.descriptors.shape[1]
        rows = text_of_rows(
            Columns(keypoints.xy[:, ::-1], [b"\n", b" "], b"%.3f"),
            Columns(keypoints.scales[:, None], [b" "], b"%.4f"),
            Columns(-keypoints.angles[:, None], [b" "], b"%.5f"),
            Columns(features.descriptors, [b" " if k % _LOWE_LINE else b"\n " for k in range(width)]),
        )
        file.writelines(itertools.chain([b"%d %d" % (len(features), width)], rows, [b"\n"]))


def read_lowe(path: PathLike) -> Features:
    """The features of a .key file."""
    with reading(path, "keypoints") as file, text_in(file) as text:
        table, rows = _read(text, 4, count_first=True)
        _check_rows(table[:, 2] > 0, "has no positive scale")
        if rows.dtype != np.uint8:
            _check_rows((rows == rows.clip(0, 255).round()).all(axis=1), "has a descriptor that is not bytes")
        keypoints = Keypoints.from_points(table[:, 1::-1], scales=table[:, 2], angles=-table[:, 3])
        return Features(keypoints, rows.astype(np.uint8, copy=False))


def write_oxford(features: Features, path: PathLike, *, radius: float = RADIUS) -> None:
    """Writes the length and count, then for each feature x, y, a, b, c and the descriptor.

    The ellipse a·dx² + 2b·dx·dy + c·dy² = 1 lies at `radius` σ. It holds no orientation.
    """
    check_range("radius", radius, 0, above=True)
    with writing(path) as file:
        _check_holds(features)
        keypoints, width = as_stored(features).keypoints, features.descriptors.shape[1]
        inverse = np.linalg.inv(radius * keypoints.frames.astype(np.float64))
        conics = (inverse.mT @ inverse).reshape(-1, 4)[:, [0, 1, 3]]
        rows = text_of_rows(
            Columns(np.c_[keypoints.xy, conics], [b"\n"] + [b" "] * 4, b"%.9g"),
            Columns(features.descriptors, [b" "] * width, b"%.9g"),
        )
        file.writelines(itertools.chain([f"{width or 1.0}\n{len(features)}".encode()], rows, [b"\n"]))


def read_oxford(path: PathLike, *, radius: float = RADIUS) -> Features:
    """The features of an Oxford file, whose ellipses lie at `radius` σ. Frames keep the vertical upright.

    A file of regions alone gives descriptors of no length.
    """
    check_range("radius", radius, 0, above=True)
    with reading(path, "regions") as file, text_in(file) as text:
        table, rows = _read(text, 5, count_first=False)
        a, b, c = table[:, 2:5].T
        _check_rows((a > 0) & (a * c > b * b), "is no ellipse")
        with unchecked():  # rounding can still flatten one
            frames = np.linalg.cholesky(np.linalg.inv(table[:, [2, 3, 3, 4]].reshape(-1, 2, 2))) / radius
        return Features(Keypoints(table[:, :2], frames, np.ones(len(table))), rows)


def _check_holds(features: Features) -> None:
    if not isinstance(features, Features) or features.metric != "l2":
        raise TiepointError("this format holds only features, and only under the L2 distance")
    _check_rows(features.keypoints.scales > 0, "has no positive scale")


def _read(text: TextIO, lead: int, *, count_first: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's first `lead` numbers as float64, and its descriptor, narrowed as it is read."""
    blocks, start = numbers_of(text), np.empty(0)
    while len(start) < 2 and (block := next(blocks, None)) is not None:
        start = np.r_[start, block]
    if len(start) < 2 or not all(n >= 0 and n.is_integer() for n in start[:2]):
        raise TiepointError("it must start with two whole numbers")
    count, width = (int(n) for n in start[:2][:: 1 if count_first else -1])
    # Oxford's detectors state a length of 1 for none, which only the total tells apart.
    doubtful = width == 1 and not count_first
    leads, rests, total = [], [], 0
    for block in itertools.chain([start[2:]], blocks):
        leading = doubtful | (np.arange(total, total + len(block)) % min(lead + width, 1 << 62) < lead)
        leads.append(block[leading])
        rests.append(narrowed(block[~leading]))
        total += len(block)
    width = 0 if doubtful and total == count * lead else width
    if total != count * (lead + width):
        raise TiepointError(
            f"its header promises {count:,} features of {lead + width} numbers each, but {total:,} follow"
        )
    with unchecked():  # no features at all may claim any length
        table = np.concatenate(leads).reshape(count, lead + width * doubtful)
        rows = narrowed(table[:, lead:]) if doubtful else np.concatenate(rests).reshape(count, width)
    return table[:, :lead], rows


def _check_rows(good: np.ndarray, fault: str) -> None:
    if not good.all():
        raise TiepointError(f"feature {good.argmin() + 1} {fault}")
