"""What every SQLite file needs: its address, and the files that belong to it."""

import os
from collections.abc import Callable
from pathlib import Path, PurePath

from tiepoint.formats.access import PathLike

COMPANIONS = ("-wal", "-shm", "-journal")  # SQLite keeps these beside a database, under its name


def uri_of(path: PurePath, query: str) -> str:
    """The address of an absolute path. SQLite takes no host, so a UNC path's server goes into the path."""
    rest = path.as_uri().removeprefix("file://")
    return f"file://{'' if rest.startswith('/') else '//'}{rest}?{query}"


def files_of(database: PathLike) -> Callable[[Path], bool]:
    """A test for a database and its companions, under any name, and even before they exist.

    Closing any other handle on such a file would drop the locks that this process holds on it.
    """
    own = {_identity(os.path.realpath(database) + ending) for ending in ("", *COMPANIONS)}
    return lambda path: _identity(path) in own


def _identity(path: PathLike) -> object:
    try:
        status = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)  # some drives give 0
