"""The masks of a collection: one for all its photographs, or a folder with one for each."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import ImageLike
from tiepoint.formats.access import quoted
from tiepoint.formats.folders import find_files
from tiepoint.formats.image.opening import as_image
from tiepoint.pipeline.extract import read_mask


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
