"""The HDF5 files and the pair list of hloc (Sarlin et al., "From coarse to fine", CVPR 2019).

Positions are stored pixels, with the centre of the first at (0, 0).
"""

import contextlib
import io
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tiepoint.core.errors import TiepointError, check_limit
from tiepoint.core.extras import require
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.core.values import MOST_ROWS
from tiepoint.formats.access import PathLike, quoted, reading, unchecked
from tiepoint.formats.exports import check_apart, check_folder, check_text, placing
from tiepoint.formats.interchange.conventions import moved, stored_from_upright, stored_size, unit_vectors
from tiepoint.formats.interchange.outside import Entries, StoredFeatures
from tiepoint.formats.store import Store

VERSION = 1
FILES = FEATURES, MATCHES, PAIRS = "features.h5", "matches.h5", "pairs.txt"


def is_hdf5(file: io.BufferedReader) -> bool:
    """By an open file's first bytes."""
    return file.peek(4).startswith(b"\x89HDF")


def write_hloc(store: Store, folder: PathLike, *, overwrite: bool = False) -> None:
    """Writes features.h5, matches.h5 with the verified matches, and pairs.txt into a folder.

    Args:
        overwrite: replace those files if they exist. Without it, they are refused.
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
                group = file.create_group(f"{_key(names[pair.a])}/{_key(names[pair.b])}")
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
    _by_key(names)


def read_hloc(
    features: PathLike, matches: PathLike | None = None
) -> tuple[StoredFeatures, Mapping[tuple[str, str], Matches]]:
    """Features by image name, and matches by pair of names. Each entry is read when it is asked for.

    Positions are in stored pixels. `oris` counts as degrees, as hloc's own detector writes it.
    """
    with _opened(features) as file:
        names = _groups_with(file, "keypoints")
    found = StoredFeatures({name: name for name in names}, partial(_features, features))
    return found, {} if matches is None else read_hloc_matches(matches, names)


def read_hloc_matches(path: PathLike, names: Iterable[str]) -> Mapping[tuple[str, str], Matches]:
    """The matches among the images of these names."""
    known, pairs = _by_key(names), {}
    with _opened(path) as file:
        for group in _groups_with(file, "matches0"):
            # Older files join the two names with an underscore.
            for at in [group.index("/")] if "/" in group else [n for n, c in enumerate(group) if c == "_"]:
                if group[:at] in known and group[at + 1 :] in known:
                    pairs[known[group[:at]], known[group[at + 1 :]]] = group
    return Entries(pairs, partial(_matches, path))


def _write_features(group: Any, store: Store, number: int) -> int:
    photo, rows = store.photos[number], unit_vectors(store.features(number))
    keypoints = moved(store.keypoints(number), stored_from_upright(photo.size, photo.orientation))
    group["keypoints"], group["scores"] = keypoints.xy, keypoints.scores
    group["scales"], group["oris"] = keypoints.scales, np.degrees(keypoints.angles)
    group["descriptors"] = np.pad(rows, ((0, len(keypoints) - len(rows)), (0, 0))).T.astype(np.float16)
    group["image_size"] = stored_size(photo.size, photo.orientation)
    return len(keypoints)


def _features(path: PathLike, name: str) -> Features:
    with _opened(path) as file:
        data = {key: _array(value, np.float32) for key, value in file[name].items()}
        keypoints = Keypoints.from_points(
            data["keypoints"],
            scales=data.get("scales", 2.0),
            angles=np.radians(data.get("oris", 0.0)),
            scores=data.get("scores", 1.0),
        )
        rows = data.get("descriptors", np.empty((0, len(keypoints)), np.float32)).T
        size = data.get("image_size")
        return Features(keypoints, rows, size=None if size is None else (int(size[0]), int(size[1])))


def _matches(path: PathLike, group: str) -> Matches:
    with _opened(path) as file:
        partners = _array(file[group]["matches0"])
        scores = _array(file[group].get("matching_scores0", np.ones(len(partners))))
        rows = np.flatnonzero(partners >= 0)
        return Matches(np.c_[rows, partners[rows]], scores[rows].clip(0, 1))


def _array(stored: Any, dtype: DTypeLike | None = None) -> np.ndarray:
    """A data set may claim any shape, and HDF5 would make up what the file does not hold."""
    check_limit(max(stored.shape, default=0), MOST_ROWS, "rows")
    return np.asarray(stored, dtype)


def _key(name: str) -> str:
    return name.replace("/", "-")


def _by_key(names: Iterable[str]) -> dict[str, str]:
    known: dict[str, str] = {}
    for name in names:
        if (other := known.setdefault(_key(name), name)) != name:
            raise TiepointError(f"hloc cannot tell {quoted(other)} from {quoted(name)}: rename one")
    return known


def _groups_with(file: Any, dataset: str) -> list[str]:
    paths: list[str] = []
    file.visit(paths.append)
    groups = [path.rpartition("/")[0] for path in paths if path.endswith(f"/{dataset}")]
    if paths and not groups:
        raise TiepointError(f"none of its groups has {dataset!r}")
    return groups


@contextlib.contextmanager
def _created(path: Path) -> Iterator[Any]:
    with require("h5py").File(path, "x") as file:
        file.attrs["tiepoint_version"] = VERSION
        yield file


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    h5py = require("h5py")
    with reading(path, "hloc file") as stream:
        if not is_hdf5(stream):
            raise TiepointError("it is not an HDF5 file")
        with h5py.File(stream) as file, unchecked():  # any entry may be missing, or a group
            yield file
