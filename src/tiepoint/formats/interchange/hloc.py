"""The HDF5 files and the pair list of hloc (Sarlin et al., "From coarse to fine", CVPR 2019).

Positions are stored pixels, with the centre of the first at (0, 0).
"""

import contextlib
import io
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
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
from tiepoint.formats.interchange.outside import Entries, StoredFeatures


def is_hdf5(file: io.BufferedReader) -> bool:
    """Whether an open file is HDF5, by its first bytes."""
    return file.peek(4).startswith(b"\x89HDF")


def read_hloc(
    features: PathLike, matches: PathLike | None = None
) -> tuple[StoredFeatures, Mapping[tuple[str, str], Matches]]:
    """Reads hloc's features and matches. Each entry is read when it is asked for.

    Positions are in stored pixels. `oris` counts as degrees, as hloc's own detector writes it.

    Args:
        features, matches: its two HDF5 files.

    Returns:
        Features by image name, and matches by pair of names.

    Example: `features, matches = tp.read_hloc("features.h5", "matches.h5")`
    """
    with _opened(features) as file:
        names = _groups_with(file, "keypoints")
    found = StoredFeatures({name: name for name in names}, partial(_features, features))
    return found, {} if matches is None else read_hloc_matches(matches, names)


def read_hloc_matches(path: PathLike, names: Iterable[str]) -> Mapping[tuple[str, str], Matches]:
    """The matches among the images of these names."""
    known, pairs = names_by_key(names), {}
    with _opened(path) as file:
        for group in _groups_with(file, "matches0"):
            # Older files join the two names with an underscore.
            for at in [group.index("/")] if "/" in group else [n for n, c in enumerate(group) if c == "_"]:
                if group[:at] in known and group[at + 1 :] in known:
                    pairs[known[group[:at]], known[group[at + 1 :]]] = group
    return Entries(pairs, partial(_matches, path))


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


def group_key(name: str) -> str:
    """An image's name as it stands in the path of a pair's group."""
    return name.replace("/", "-")


def names_by_key(names: Iterable[str]) -> dict[str, str]:
    """Names by their `group_key`, which must tell them apart."""
    known: dict[str, str] = {}
    for name in names:
        if (other := known.setdefault(group_key(name), name)) != name:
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
def _opened(path: PathLike) -> Iterator[Any]:
    h5py = require("h5py")
    with reading(path, "hloc file") as stream:
        if not is_hdf5(stream):
            raise TiepointError("it is not an HDF5 file")
        with h5py.File(stream) as file, unchecked():  # any entry may be missing, or a group
            yield file
