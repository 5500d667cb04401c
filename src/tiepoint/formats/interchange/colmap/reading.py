"""Features and matches from a COLMAP database of any version, which is left as it is."""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from tiepoint.core.errors import TiepointError, check_count
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.formats.access import PathLike, reading, unchecked
from tiepoint.formats.interchange.outside import Entries, StoredFeatures
from tiepoint.formats.sqlite import uri_of

SIGNATURE = b"SQLite format 3\0"
PAIR_BASE = 2147483647  # a pair's id is its first image's times this, plus the second's
_SIFT = 0  # later types are floats


def read_colmap(path: PathLike) -> tuple[StoredFeatures, Mapping[tuple[str, str], Matches]]:
    """Reads the features and matches of a COLMAP database.

    Positions are in stored pixels, with the centre of the first at (0, 0). SIFT comes as "rootsift", and
    missing descriptors have no length. Each entry is read when it is asked for.

    Args:
        path: a database of any version.

    Returns:
        Features by image name, and matches by pair of names: the raw ones, or else the verified ones.

    Example: `features, matches = tp.read_colmap("colmap.db")`
    """
    with _opened(path) as database:
        tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
        if not {"cameras", "images", "keypoints", "matches", "two_view_geometries"} <= tables:
            raise TiepointError("it does not have COLMAP's tables")
        names = dict(database.execute("SELECT image_id, name FROM images JOIN keypoints USING (image_id)"))
        pairs = {
            (names[pair // PAIR_BASE], names[pair % PAIR_BASE]): (table, pair)
            for table in ("two_view_geometries", "matches")
            for (pair,) in database.execute(f"SELECT pair_id FROM {table} WHERE rows > 0")
            if pair // PAIR_BASE in names and pair % PAIR_BASE in names
        }
    numbers = {name: number for number, name in names.items()}
    return StoredFeatures(numbers, partial(_features, path)), Entries(pairs, partial(_matches, path))


def _features(path: PathLike, image: int) -> Features:
    with _opened(path) as database:
        query = "SELECT * FROM images JOIN cameras USING (camera_id) JOIN keypoints USING (image_id)"
        row = database.execute(f"{query} WHERE image_id = ?", (image,)).fetchone()
        keypoints, size = _keypoints(_table(row, "<f4")), (row["width"], row["height"])
        for length in size:
            check_count("a camera's width or height", length, 0)
        row = database.execute("SELECT * FROM descriptors WHERE image_id = ?", (image,)).fetchone()
        rows = np.empty((len(keypoints), 0), np.uint8) if row is None else _table(row, "u1")
        kind = dict(row or {}).get("type", _SIFT)
        name = "rootsift" if kind == _SIFT and rows.shape[1] == 128 else ""
        return Features(keypoints, rows.view("<f4") if kind > _SIFT else rows, descriptor=name, size=size)


def _keypoints(table: np.ndarray) -> Keypoints:
    xy, shapes = table[:, :2] - 0.5, table[:, 2:]
    if shapes.shape[1] == 4:
        return Keypoints(xy, shapes.reshape(-1, 2, 2), np.ones(len(xy)))
    if shapes.shape[1] == 2:
        return Keypoints.from_points(xy, scales=shapes[:, 0], angles=shapes[:, 1])
    return Keypoints.from_points(xy if len(xy) else [])


def _matches(path: PathLike, place: tuple[str, int]) -> Matches:
    with _opened(path) as database:
        row = database.execute(f"SELECT * FROM {place[0]} WHERE pair_id = ?", place[1:]).fetchone()
        return Matches(_table(row, "<u4"), np.ones(row["rows"]))


def _table(row: sqlite3.Row, kind: str) -> np.ndarray:
    return np.frombuffer(row["data"] or b"", kind).reshape(row["rows"], row["cols"])


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[sqlite3.Connection]:
    with reading(path, "COLMAP database") as file:
        if not file.peek(len(SIGNATURE)).startswith(SIGNATURE):
            raise TiepointError("it is not an SQLite file")
        # Even a reader makes journal files, unless it is told that there is no writer.
        target = Path(path).resolve()
        mode = "mode=ro" if target.with_name(f"{target.name}-wal").exists() else "immutable=1"
        with contextlib.closing(sqlite3.connect(uri_of(target, mode), uri=True)) as database:
            database.row_factory = sqlite3.Row
            with unchecked():  # SQLite lets any column hold anything
                yield database
