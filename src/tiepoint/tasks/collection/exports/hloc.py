"""A collection as the files of hloc: features, verified matches and a list of pairs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.extras import require
from tiepoint.formats.access import PathLike, quoted
from tiepoint.formats.exports import check_apart, check_folder, check_text, placing
from tiepoint.formats.interchange.conventions import moved, stored_from_upright, stored_size, unit_vectors
from tiepoint.formats.interchange.hloc import group_key, names_by_key
from tiepoint.tasks.collection.store.reader import Store

VERSION = 1
FILES = FEATURES, MATCHES, PAIRS = "features.h5", "matches.h5", "pairs.txt"


def write_hloc(store: Store, folder: PathLike, *, overwrite: bool = False) -> None:
    """Writes features.h5, matches.h5 with the verified matches, and pairs.txt into a folder.

    Args:
        overwrite: replace those files if they exist. Without it, they are refused.

    Example: `tp.write_hloc(store, "hloc")`
    """
    names = [photo.name for photo in store.photos]
    check_hloc(folder, names, overwrite)
    check_apart([Path(folder, name) for name in FILES], [store.path])
    with placing(Path(folder), FILES, overwrite) as new:
        with _created(new / FEATURES) as file:
            counts = [_write_features(file.create_group(name), store, n) for n, name in enumerate(names)]
        with _created(new / MATCHES) as file, (new / PAIRS).open("w", encoding="utf-8", newline="") as text:
            for pair in store.pairs():
                partners = np.full(counts[pair.a], -1, np.int32)  # hloc's own int16 would overflow
                partners[pair.matches[:, 0]] = pair.matches[:, 1]
                group = file.create_group(f"{group_key(names[pair.a])}/{group_key(names[pair.b])}")
                group["matches0"], group["matching_scores0"] = partners, (partners >= 0).astype(np.float32)
                text.write(f"{names[pair.a]} {names[pair.b]}\n")


def check_hloc(folder: PathLike, names: list[str], overwrite: bool) -> None:
    """Refuses an export that could not be written, or whose image names hloc would misread."""
    require("h5py")
    check_folder(folder, FILES, overwrite)
    check_text(names)
    for name in names:
        if name.split() != [name]:
            raise TiepointError(f"hloc's pair list cannot hold {quoted(name)}: the name has white space")
    names_by_key(names)


def _write_features(group: Any, store: Store, number: int) -> int:
    photo, rows = store.photos[number], unit_vectors(store.features(number))
    keypoints = moved(store.keypoints(number), stored_from_upright(photo.size, photo.orientation))
    group["keypoints"], group["scores"] = keypoints.xy, keypoints.scores
    group["scales"], group["oris"] = keypoints.scales, np.degrees(keypoints.angles)
    group["descriptors"] = np.pad(rows, ((0, len(keypoints) - len(rows)), (0, 0))).T.astype(np.float16)
    group["image_size"] = stored_size(photo.size, photo.orientation)
    return len(keypoints)


@contextlib.contextmanager
def _created(path: Path) -> Iterator[Any]:
    with require("h5py").File(path, "x") as file:
        file.attrs["tiepoint_version"] = VERSION
        yield file
