"""The SQLite file behind a store.

`work` keeps every finished job under a digest of all that went into it, so nothing in it can be stale. The
other tables describe the collection as the last finished run left it, and change in one transaction.
SQLite does not notice a changed byte within a row, so from version 2 on each row carries its checksums.
"""

import contextlib
import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.formats.access import PathLike, quoted
from tiepoint.formats.sqlite import uri_of

VERSION = 2
SUFFIXES = (".db", ".sqlite", ".sqlite3")

_APPLICATION = int.from_bytes(b"tiep")
_PATIENCE = 1.0  # seconds to wait for another process's lock
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {VERSION};
    CREATE TABLE work (key TEXT PRIMARY KEY, summary TEXT NOT NULL, arrays BLOB NOT NULL);
    CREATE TABLE collection (edition TEXT NOT NULL, summary TEXT NOT NULL);
    CREATE TABLE images (number INTEGER PRIMARY KEY, summary TEXT NOT NULL, arrays BLOB NOT NULL);
    CREATE TABLE pairs (a INTEGER, b INTEGER, summary TEXT NOT NULL, arrays BLOB NOT NULL, PRIMARY KEY (a, b))
"""
_FOREIGN = "it is not a tiepoint store"
DAMAGED = "it is damaged; delete it and run match-all again"
_CAUSES = {
    sqlite3.SQLITE_BUSY: "another run is using it; wait until that ends",
    sqlite3.SQLITE_FULL: "the disk is full; finished work is kept, so make room and run again",
    sqlite3.SQLITE_IOERR: "the disk failed or is full; finished work is kept",
    sqlite3.SQLITE_NOTADB: _FOREIGN,
    sqlite3.SQLITE_CORRUPT: DAMAGED,
}


class Record(NamedTuple):
    """A row of the store: a small JSON summary, and arrays as safetensors."""

    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def decoded(cls, key: Any, summary: str, arrays: bytes) -> "Record":
        """The record in the two columns of the row with this key."""
        if not isinstance(arrays, bytes):
            raise sqlite3.DatabaseError(DAMAGED)
        return cls(unsealed(key, summary, arrays), safetensors.numpy.load(arrays))

    def encoded(self, key: Any) -> tuple[str, bytes]:
        """The two columns of the row with this key."""
        arrays = safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in self.arrays.items()})
        return sealed(key, self.summary, arrays), arrays


def sealed(key: Any, summary: dict[str, Any], arrays: bytes = b"") -> str:
    """A row's summary as JSON, after a checksum of it and of the row's key, and one of the row's arrays."""
    return json.dumps([_checksum(key, summary), zlib.crc32(arrays), summary])


def unsealed(key: Any, text: str, arrays: bytes | None = None) -> dict[str, Any]:
    """A row's summary, if its checksums hold. It checks the arrays only if it is given them."""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        if isinstance(stored := json.loads(text), dict):  # as version 1 wrote it
            return stored
        of_summary, of_arrays, summary = stored
        if of_summary == _checksum(key, summary) and (arrays is None or of_arrays == zlib.crc32(arrays)):
            return summary
    raise sqlite3.DatabaseError(DAMAGED)


def _checksum(key: Any, summary: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([key, summary], default=int).encode())


class Work:
    """The finished jobs of an open store."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def __contains__(self, key: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM work WHERE key = ?", (key,)).fetchone())

    def __getitem__(self, key: str) -> Record:
        return Record.decoded(key, *self._row("summary, arrays", key))

    def summary(self, key: str) -> dict[str, Any]:
        """A job's summary, read without its arrays."""
        return unsealed(key, *self._row("summary", key))

    def keep(self, records: Iterable[tuple[str, Record]]) -> None:
        """Stores finished jobs. They are on the disk when this returns."""
        rows = [(key, *record.encoded(key)) for key, record in records]
        with self._database:
            self._database.executemany("REPLACE INTO work VALUES (?, ?, ?)", rows)

    def _row(self, columns: str, key: str) -> tuple:
        if row := self._database.execute(f"SELECT {columns} FROM work WHERE key = ?", (key,)).fetchone():
            return row
        raise sqlite3.DatabaseError("a part of it is missing; run match-all again")


def digest(*parts: Any) -> str:
    """A key for some JSON values and arrays."""
    described = [
        hashlib.sha256(part.tobytes()).hexdigest() if isinstance(part, np.ndarray) else part for part in parts
    ]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:32]


@contextlib.contextmanager
def opened(path: PathLike, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Opens a store. A writer creates it if need be, and has it to itself until the block ends.

    The lock is the operating system's, so a killed process leaves none behind.
    """
    failure = f"cannot {'write' if write else 'read'} store {quoted(path)}"
    if not (write or Path(path).is_file()):
        raise TiepointError(f"{failure}: there is no such file")
    if Path(path).is_file() and Path(path).stat().st_size == 1:  # SQLite would take it for an empty database
        raise TiepointError(f"{failure}: {_FOREIGN}")
    # Even a reader asks for write access, which SQLite needs to undo what a killed writer had begun.
    address = uri_of(Path(path).absolute(), "mode=rwc" if write else "mode=rw")
    try:
        with contextlib.closing(sqlite3.connect(address, _PATIENCE, uri=True)) as database:
            try:
                _begin(database, write)
            except UnicodeDecodeError as error:  # SQLite's own message quotes the damaged schema
                raise sqlite3.DatabaseError("its schema is damaged") from error
            yield database
    except (sqlite3.Error, safetensors.SafetensorError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        raise TiepointError(f"{failure}: {_CAUSES.get(code, error)}") from error


def _begin(database: sqlite3.Connection, write: bool) -> None:
    database.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if write and not (application or tables):
        for statement in _SCHEMA.split(";"):
            database.execute(statement)
    elif application != _APPLICATION:
        raise sqlite3.DatabaseError(_FOREIGN)
    elif version > VERSION:
        raise sqlite3.DatabaseError(
            f"its format is version {version}, newer than {VERSION}; upgrade tiepoint"
        )
    elif write and version < VERSION:
        database.execute(f"PRAGMA user_version = {VERSION}")
    if write:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.commit()


def keypoint_rows(keypoints: Keypoints) -> np.ndarray:
    """Keypoints as (N, 7) float32: x, y, the frame row by row, and the score."""
    return np.column_stack([keypoints.xy, keypoints.frames.reshape(-1, 4), keypoints.scores])


def keypoints_from(rows: np.ndarray) -> Keypoints:
    """The keypoints in the rows that `keypoint_rows` gives."""
    return Keypoints(rows[:, :2], rows[:, 2:6].reshape(-1, 2, 2), rows[:, 6])


def features_record(features: Features, **more: Any) -> Record:
    """Features as a record, with anything `more` in the summary."""
    names = "metric", "descriptor", "ratio", "size", "orientation"
    summary = {"count": len(features), "features": {name: getattr(features, name) for name in names}}
    arrays = {"keypoints": keypoint_rows(features.keypoints), "descriptors": features.descriptors}
    return Record(summary | more, arrays)


def features_from(record: Record) -> Features:
    """The features in a record that `features_record` made."""
    details = record.summary["features"] | {"size": tuple(record.summary["features"]["size"])}
    return Features(keypoints_from(record.arrays["keypoints"]), record.arrays["descriptors"], **details)
