"""Opening the user's files, so that every failure is one line with the file and the cause."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from tiepoint.core.errors import TiepointError
from tiepoint.core.files import replacing

PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def reading(path: PathLike, kind: str) -> Iterator[io.BufferedReader]:
    """A file that is not empty. Any error in the block is reported as a fault of that file."""
    try:
        with Path(path).open("rb") as file:
            if not file.peek(1):
                raise TiepointError("the file is empty")
            yield file
    except Exception as error:  # on damaged data, decoders raise every kind
        raise TiepointError(f"cannot read {kind} {quoted(path)}: {_cause(error)}") from error


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all."""
    try:
        with replacing(Path(path)) as file:
            yield file
    except OSError as error:
        raise TiepointError(f"cannot write {quoted(path)}: {_cause(error)}") from error


def quoted(path: object) -> str:
    """A path as messages show it."""
    return repr(os.fspath(path) if isinstance(path, os.PathLike) else path)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    text = " ".join(str(error).split())
    return text if isinstance(error, TiepointError) else f"the file is truncated or damaged ({text})"
