"""Writing for tools that go on working in the same files, which are therefore never replaced unasked."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tiepoint.core.errors import TiepointError
from tiepoint.core.files import partial_folder
from tiepoint.formats.access import PathLike, check_path, quoted
from tiepoint.formats.sqlite import COMPANIONS


def check_new(path: PathLike, overwrite: bool) -> None:
    """Refuses a path that exists, unless it may be overwritten, and one that could not be made."""
    check_path(path)
    if os.path.lexists(path) and not overwrite:
        raise TiepointError(f"{quoted(path)} exists; to replace it, pass --overwrite (overwrite=True)")


def check_folder(folder: PathLike, names: Iterable[str], overwrite: bool) -> None:
    """Refuses a folder that could not be made, or could not take new entries of these names."""
    if not (isinstance(folder, (str, os.PathLike)) and os.path.lexists(folder)):
        return check_new(folder, overwrite)
    if not Path(folder).is_dir():
        raise TiepointError(f"cannot write into {quoted(folder)}: it is not a folder")
    for name in names:
        check_new(Path(folder, name), overwrite)
    return None


def real(path: PathLike) -> Path:
    """A path with its links followed. Unlike `Path.resolve`, it takes a link that leads to itself."""
    return Path(os.path.realpath(path))


def check_apart(outputs: Sequence[Path], inputs: Iterable[object]) -> None:
    """Refuses an output that is one of the `inputs`, or a folder with one in it."""
    targets = {real(output): output for output in outputs}
    for source in (real(x) for x in inputs if targets and isinstance(x, (str, os.PathLike))):
        if clash := targets.keys() & {source, *source.parents}:
            raise TiepointError(f"cannot write {quoted(targets[clash.pop()])}: it is an input, or holds one")


def check_distinct(*outputs: PathLike | None) -> None:
    """Refuses a path that is given for two outputs."""
    given = [real(output) for output in outputs if output is not None]
    if twice := next((path for path in given if given.count(path) > 1), None):
        raise TiepointError(f"{quoted(twice)} is named for two outputs")


def check_text(names: Iterable[str]) -> None:
    """Refuses a file name that is bytes of some other encoding."""
    for name in names:
        try:
            name.encode()
        except UnicodeEncodeError:
            raise TiepointError(f"the name {name!r} is not UTF-8, so it cannot be exported") from None


@contextlib.contextmanager
def making(folder: Path) -> Iterator[None]:
    """A folder that is made if it is missing, and then stays only if the block puts something in it."""
    if folder.is_dir():
        yield
        return
    try:
        folder.mkdir()
    except OSError as error:
        raise TiepointError(f"cannot write {quoted(folder)}: {str(error.strerror).lower()}") from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


@contextlib.contextmanager
def placing(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A hidden folder whose entries of these `names` move into `folder` if the block succeeds."""
    try:
        with making(folder), partial_folder(folder) as scratch:
            (new := Path(scratch, "new")).mkdir()
            try:
                yield new
            except TiepointError as error:  # the user knows its files by where they were to go
                error.args = (str(error).replace(quoted(new)[1:-1], quoted(folder)[1:-1]),)
                raise
            check_folder(folder, names, overwrite)  # again, since the block may have taken hours
            for name in (name for name in names if (new / name).exists()):
                if (new / name).is_dir() and os.path.lexists(folder / name):
                    (folder / name).rename(Path(scratch, f"old {name}"))
                for ending in COMPANIONS:  # SQLite would replay these into the new file
                    (folder / (name + ending)).unlink(missing_ok=True)
                (new / name).replace(folder / name)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise TiepointError(
            f"cannot write {quoted(folder / names[0] if len(names) == 1 else folder)}: {cause.lower()}"
        ) from error
