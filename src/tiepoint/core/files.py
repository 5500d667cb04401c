"""Writing all at once or not at all, by way of a hidden partial file or folder.

A partial's name holds its machine and process, so that the next writer in that folder can tell what a
killed process left, and remove it.
"""

import contextlib
import functools
import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_PARTIAL = re.compile(r"\.(?:tiepoint-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-)?[0-9a-f]{16}\.partial")
_PATIENCE = 7 * 24 * 3600  # seconds that a partial is spared when its process cannot be seen from here
_unfinished: set[Path] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an error.

    A symbolic link stays, and its target is replaced. The new file has the old one's permissions.
    """
    target = Path(os.path.realpath(path))
    with _partial(target.parent) as partial:
        with partial.open("x+b") as file:
            _inherit(partial, target)
            yield file
        partial.replace(target)


@contextlib.contextmanager
def partial_folder(folder: Path) -> Iterator[Path]:
    """A new hidden folder inside `folder`, which goes with the block."""
    with _partial(folder) as partial:
        partial.mkdir()
        yield partial


def discard_unfinished() -> None:
    """Removes every partial of this process, which is about to end without leaving their blocks."""
    with contextlib.suppress(KeyError):
        while True:  # other threads may still add to them
            _remove(_unfinished.pop())


@contextlib.contextmanager
def _partial(folder: Path) -> Iterator[Path]:
    _sweep(folder := folder.absolute())
    partial = folder / f".tiepoint-{_machine()}-{os.getpid()}-{secrets.token_hex(8)}.partial"
    _unfinished.add(partial)
    try:
        yield partial
    finally:
        _remove(partial)
        _unfinished.discard(partial)


def _inherit(new: Path, old: Path) -> None:
    with contextlib.suppress(OSError):  # there is no old file, or the file system has no permissions
        status = old.stat()
        new.chmod(status.st_mode & 0o777)
        if os.name == "posix":
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)  # only root may


def _remove(partial: Path) -> None:
    with contextlib.suppress(OSError):
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink()


@functools.lru_cache(256)  # listing a folder for each of its files would take quadratic time
def _sweep(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for path in folder.glob(".*.partial"):
            with contextlib.suppress(OSError):  # such as a process of another user
                if _is_abandoned(path):
                    _remove(path)


def _is_abandoned(path: Path) -> bool:
    if not (name := _PARTIAL.fullmatch(path.name)):
        return False
    if name["machine"] != _machine() or os.name != "posix":
        return time.time() - path.lstat().st_mtime > _PATIENCE
    try:
        os.kill(int(name["process"]), 0)  # sends nothing
    except ProcessLookupError:
        return True
    return False


@functools.cache
def _machine() -> str:
    """Where process numbers mean the same. Containers can share a host name, but not these numbers."""
    namespace = Path(os.path.realpath("/proc/self/ns/pid")).name
    return f"{zlib.crc32(os.fsencode(platform.node() + namespace)):08x}"
