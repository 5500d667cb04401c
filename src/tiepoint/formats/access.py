"""Opening the user's files, so that every failure is one line with the file and the cause."""

import contextlib
import io
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias

from tiepoint.core.errors import TiepointError
from tiepoint.core.files import replacing

PathLike: TypeAlias = str | os.PathLike[str]
_MOST_TEXT = 1 << 30  # bytes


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
def text_in(file: BinaryIO, most: float = _MOST_TEXT) -> Iterator[TextIO]:
    """An open file of at most so many bytes as UTF-8 text, with any kind of line ending."""
    if (size := os.fstat(file.fileno()).st_size) > most:
        raise TiepointError(f"its {size:,} bytes are over the limit of {most:,}")
    try:
        with io.TextIOWrapper(file, "utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise TiepointError("it is not UTF-8 text") from None


def text_of(file: BinaryIO, most: int = _MOST_TEXT) -> str:
    """All of `text_in`."""
    with text_in(file, most) as text:
        return text.read()


def check_version(found: int, newest: int) -> None:
    """Refuses a stored format that a later release wrote."""
    if found > newest:
        raise TiepointError(f"its format is version {found}, newer than {newest}; upgrade tiepoint")


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all."""
    with _blaming(path), replacing(Path(path)) as file:
        yield file


def suffix_of(path: PathLike) -> str:
    """The extension, in lower case."""
    return Path(path).suffix.lower()


def check_output(path: PathLike, suffixes: Collection[str], inputs: Iterable[object] = ()) -> None:
    """Refuses a path that could not be written, or that is one of the `inputs` under any name."""
    check_path(path)
    target, sources = Path(path), [Path(x) for x in inputs if isinstance(x, (str, os.PathLike))]
    with _blaming(path):
        if target.is_dir():
            raise TiepointError("it is a folder")
        if suffix_of(path) not in suffixes:
            raise TiepointError(f"its extension must be one of {', '.join(suffixes)}")
        if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
            raise TiepointError("it is an input")


def check_path(path: PathLike) -> None:
    """Refuses an output that is no path, or whose folder could not take it."""
    if not isinstance(path, (str, os.PathLike)):
        raise TiepointError(f"the output must be a path, not {type(path).__name__}")
    with _blaming(path):
        if not (folder := Path(path).parent).is_dir():
            raise TiepointError(f"there is no folder {quoted(folder)}")
        if not os.access(folder, os.W_OK):
            raise TiepointError("its folder is read-only")


def quoted(path: object) -> str:
    """A path as messages show it."""
    return repr(os.fspath(path) if isinstance(path, os.PathLike) else path)


@contextlib.contextmanager
def _blaming(output: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, TiepointError) as error:
        raise TiepointError(f"cannot write {quoted(output)}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    text = " ".join(str(error).split())
    if isinstance(error, TiepointError):
        return text
    return (
        "the file is truncated"
        if "truncated" in text.lower()
        else f"the file is truncated or damaged ({text})"
    )
