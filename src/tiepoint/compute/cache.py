"""Compiled kernels on disk.

Numba's own cache misses a changed callee in another file, fails on a read-only install and trips over a
truncated file. Here an entry is one file, written atomically, that is used only if its checksum fits
the payload together with the source of every tiepoint module that the kernel's module imports.
"""

import contextlib
import functools
import hashlib
import logging
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs

from tiepoint.core.files import replacing

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from|import) tiepoint\.([\w.]+)(?: import (\([^)]*|.*))?", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """`NUMBA_CACHE_DIR` if it is set, else the user's cache folder."""
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("tiepoint", appauthor=False), "kernels")


def identity(function: Callable[..., Any]) -> str:
    """A function's name, extended by a digest of what it closes over."""
    parts = [
        f"{value.__module__}.{value.__qualname__}" if callable(value) else repr(value)
        for value in _enclosed(function)
    ]
    return function.__qualname__ + (f"_{_digest(parts)}" if parts else "")


class KernelCache:
    """The machine code of one kernel, in a file for each variant."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Read at import: a file edited later no longer describes the code that would be compiled.
        files = set().union(*(_closure_of(path) for path in _defining_files(function)), [Path(__file__)])
        self._sources = "".join(_source(path) for path in sorted(files)).encode()

    def load(self, variant: object) -> bytes | None:
        with contextlib.suppress(OSError):
            entry = self._path(variant).read_bytes()
            checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if checksum == self._checksum(payload):
                return payload
        _announce_compiling()
        return None

    def save(self, variant: object, payload: bytes) -> None:
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            path = self._path(variant)
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(self._checksum(payload) + payload)

    def _path(self, variant: object) -> Path:
        tools = sys.version, numba.__version__, llvmlite.__version__
        settings = numba.config.BOUNDSCHECK, numba.config.OPT
        function = self._function
        key = _digest([function.__code__.co_filename, function.__qualname__, variant, tools, settings])
        return cache_folder() / f"{function.__name__}-{key}.bin"

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._sources + payload).digest()


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("tiepoint").warning("tiepoint: compiling for this processor; later runs start at once")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _enclosed(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _defining_files(function: Any) -> Iterator[Path]:
    yield Path(function.__code__.co_filename)
    for value in _enclosed(function):
        if hasattr(value, "py_func"):
            yield from _defining_files(value.py_func)


@functools.cache
def _source(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@functools.cache
def _imports_of(path: Path) -> set[Path]:
    """The tiepoint files that a file imports at its top level."""
    candidates = []
    for module, names in _IMPORT.findall(_source(path)):
        stem = _PACKAGE.joinpath(*module.split("."))
        candidates += [stem.with_suffix(".py"), *(stem / f"{name}.py" for name in re.findall(r"\w+", names))]
    return {candidate for candidate in candidates if candidate.is_file()}


@functools.cache
def _closure_of(path: Path) -> frozenset[Path]:
    found, fresh = {path}, {path}
    while fresh := set().union(*map(_imports_of, fresh)) - found:
        found |= fresh
    return frozenset(found)
