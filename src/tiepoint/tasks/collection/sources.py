"""The files of a collection, and the digests of their contents."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, quoted, reading, suffix_of
from tiepoint.formats.sqlite import files_of
from tiepoint.formats.store_file import Record, digest
from tiepoint.tasks.collection.stages import Run

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
    ".bmp",
    ".pgm",
    ".ppm",
    ".pnm",
    ".heic",
    ".heif",
)
_FILES_AT_ONCE = 64


@dataclass(frozen=True)
class Source:
    """A photograph's file, and the digest of what it held when the run began."""

    name: str
    path: Path
    content: str

    def checked(self) -> Path:
        """The path, if this machine finds the same contents there. Keys would lie otherwise."""
        try:
            if _content(self.path) == self.content:
                return self.path
            fault = f"{quoted(self.path)} is not what it was when the run began"
        except TiepointError as error:
            fault = str(error)
        raise TiepointError(f"{fault}; images must stay in place, at the same path on every worker")


def find_files(
    photos: PathLike | Iterable[PathLike], store: PathLike | None = None
) -> tuple[Path, list[str]]:
    """The innermost folder that holds all images, and their names from there, in natural order.

    The `store` is left out, since a pattern such as photos/* may well include it.
    """
    given = list(photos) if isinstance(photos, Iterable) and not isinstance(photos, str) else [photos]
    files: set[Path] = set()
    folders, is_store = [], files_of(store) if store else lambda _: False
    for each in given:
        if not isinstance(each, (str, os.PathLike)):
            raise TiepointError(f"photos must be a folder or a list of paths, not {type(each).__name__}")
        path = Path(os.path.abspath(each))  # noqa: PTH100 - links keep their own names
        if not (os.fspath(each) and os.path.lexists(path)):
            raise TiepointError(f"there is no file or folder {quoted(each)}")
        if not is_store(path):
            files.update(filterfalse(is_store, _walk(path, frozenset())) if path.is_dir() else [path])
            folders.append(path if path.is_dir() else path.parent)
    if not files:
        where = f" in {quoted(given[0])}" if len(given) == 1 else ""
        raise TiepointError(f"there are no images{where}; their extensions are {', '.join(SUFFIXES)}")
    root = Path(os.path.commonpath(folders))
    return root, sorted((file.relative_to(root).as_posix() for file in files), key=_natural)


def identify(run: Run, root: Path, names: list[str], unreadable: dict[str, str]) -> list[Source]:
    """The files that can be read. One whose size and times are as before is not read again."""

    def attempt(name: str) -> str | TiepointError:
        try:
            return _content(root / name)
        except TiepointError as error:
            return error

    stamps = {name: _stamp(root / name) for name in names}
    new = [name for name in names if stamps[name] not in run.work]
    for start, stop in threads.spans(len(new), _FILES_AT_ONCE):
        run.progress("reading files", start, len(new))
        found = list(zip(new[start:stop], threads.run(attempt, new[start:stop]), strict=True))
        unreadable |= {name: reason_of(error) for name, error in found if isinstance(error, TiepointError)}
        run.work.keep((stamps[name], Record({"content": x}, {})) for name, x in found if isinstance(x, str))
        run.progress("reading files", stop, len(new))
    readable = (name for name in names if name not in unreadable)
    return [Source(name, root / name, run.work.summary(stamps[name])["content"]) for name in readable]


def reason_of(error: TiepointError) -> str:
    """Why an image cannot be used, without its path."""
    return re.sub(r"""^cannot read image (['"]).*?\1: """, "", str(error))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """The images below a folder. Links are followed, except back up; hidden files are only thumbnails."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise TiepointError(f"cannot list {quoted(folder)}: {str(error.strerror).lower()}") from error
    above |= {folder.resolve()}
    for entry in entries:
        if entry.is_dir():
            yield from () if entry.resolve() in above else _walk(entry, above)
        elif suffix_of(entry) in SUFFIXES:
            yield entry


def _natural(name: str) -> tuple[list[str | int], str]:
    """A name's key for sorting, by which frame2 comes before frame10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return ""
    return digest("file", str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _content(path: Path) -> str:
    if path.exists() and not path.is_file():  # a pipe would never end
        raise TiepointError("it is not a regular file")
    with reading(path, "image") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
