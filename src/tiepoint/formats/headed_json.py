"""JSON files of one result, headed by its type and the version of that type's format."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, check_version, reading, text_in, unchecked, writing


def heading(kind: str, version: int = 1) -> dict[str, Any]:
    """The keys that every record starts with."""
    return {"format": "tiepoint", "version": version, "type": kind}


def write_record(record: dict[str, Any], path: PathLike) -> None:
    """Writes a record as strict JSON, with arrays as lists."""
    with writing(path) as file:
        file.write(json.dumps(record, default=np.ndarray.tolist, allow_nan=False).encode() + b"\n")


@contextlib.contextmanager
def read_record(path: PathLike, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """The record of a type. Whatever goes wrong within the block is blamed on the file."""
    with reading(path, noun := kind.lower()) as file, text_in(file) as text, unchecked():
        record = json.load(text) if b"{" in file.peek(16)[:16] else {}
        if record.get("type") != kind:
            raise TiepointError(f"it is not a{'n' * (noun[0] in 'aeiou')} {noun} that tiepoint saved")
        check_version(record["version"], version)
        yield record
