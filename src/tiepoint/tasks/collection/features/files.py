"""The files of a collection, their masks, and the digests of their contents."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.core.image import ImageLike
from tiepoint.formats.access import quoted, reading
from tiepoint.formats.folders import find_files
from tiepoint.formats.image.opening import as_image
from tiepoint.pipeline.extract import read_mask
from tiepoint.tasks.collection.jobs.context import Run
from tiepoint.tasks.collection.store.database import Record, digest

_FILES_AT_ONCE = 64


@dataclass(frozen=True)
class PhotoFile:
    """A photograph's file, the digest of what it held when the run began, and any mask with its digest."""

    name: str
    path: Path
    content: str
    mask: "PhotoFile | np.ndarray | None" = field(default=None, compare=False)
    mask_content: str = ""

    def checked_mask(self) -> Path | np.ndarray | None:
        """The mask, as `extract` takes it."""
        return self.mask.checked() if isinstance(self.mask, PhotoFile) else self.mask

    def checked(self) -> Path:
        """The path, if this machine finds the same contents there. Keys would lie otherwise."""
        try:
            if _content(self.path) == self.content:
                return self.path
            fault = f"{quoted(self.path)} is not what it was when the run began"
        except TiepointError as error:
            fault = str(error)
        raise TiepointError(f"{fault}; images must stay in place, at the same path on every worker")


def masks_by_name(masks: ImageLike | None, names: Sequence[str]) -> dict[str, Path | np.ndarray]:
    """The mask of each photograph that has one: its file, or the one mask for all.

    In a folder, the mask of a/b.jpg is a/b.jpg.png as for COLMAP, or a/b.jpg, or a/b with any extension.
    """
    if masks is None:
        return {}
    if isinstance(masks, list | tuple):
        raise TiepointError("masks must be a folder or one mask for all the photographs, not a list")
    if not (isinstance(masks, str | os.PathLike) and Path(masks).is_dir()):
        image = as_image(masks)
        return dict.fromkeys(names, read_mask(image, image.size))
    root, files = find_files(masks)
    known: dict[str, Any] = {_stem(file): root / file for file in files} | {x: root / x for x in files}
    choices = {name: [known[x] for x in (f"{name}.png", name, _stem(name)) if x in known] for name in names}
    if not (found := {name: paths[0] for name, paths in choices.items() if paths}):
        raise TiepointError(f"no mask in {quoted(masks)} is named after a photograph, as {names[0]}.png is")
    return found


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def identify(
    run: Run, root: Path, names: list[str], masks: Mapping[str, Path | np.ndarray]
) -> list[PhotoFile]:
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
        run.unreadable.update((name, reason_of(x)) for name, x in found if isinstance(x, TiepointError))
        run.work.keep((stamps[name], Record({"content": x}, {})) for name, x in found if isinstance(x, str))
        run.progress("reading files", stop, len(new))
    shared = {id(mask): mask for mask in masks.values()}  # one for all is digested once
    known = dict(zip(shared, threads.run(_identify_mask, list(shared.values())), strict=True))
    contents = {
        name: run.work.summary(stamps[name])["content"] for name in names if name not in run.unreadable
    }
    return [PhotoFile(x, root / x, contents[x], *known.get(id(masks.get(x)), ())) for x in contents]


def _identify_mask(mask: Path | np.ndarray) -> tuple[PhotoFile | np.ndarray, str]:
    if isinstance(mask, np.ndarray):
        return mask, digest(mask, mask.shape)
    return PhotoFile(mask.name, mask, content := _content(mask)), content


def reason_of(error: TiepointError) -> str:
    """Why an image cannot be used, without its path."""
    return re.sub(r"""^cannot read image (['"]).*?\1: """, "", str(error))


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
