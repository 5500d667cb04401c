"""A user's own features: from files, or from a function."""

import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.formats.access import FEATURE_SUFFIXES, PathLike, quoted, reading, suffix_of, unchecked
from tiepoint.formats.image.opening import read_image
from tiepoint.formats.interchange import hloc
from tiepoint.formats.interchange.colmap.reading import read_colmap
from tiepoint.formats.interchange.conventions import as_upright, stored_size
from tiepoint.formats.regions import read_lowe, read_oxford
from tiepoint.formats.results import archive

SLOT = "{}"  # in a path, it stands for each image's name
# Detectors overshoot the edge a little. More than this share, this many pixels outside, is another image's.
_STRAYS, _OVERSHOOT = 0.02, 4.0


class Files:
    """Features in a file of hloc's, a COLMAP database, a folder, or the files of a pattern.

    Args:
        names: what the user calls each image, by its file. Every one must have features of its own.
    """

    def __init__(self, path: PathLike, names: Mapping[Path, str]) -> None:
        self._path, self._entries = os.fspath(path), None
        if SLOT not in self._path and not Path(path).is_dir():
            with reading(path, "features") as file:
                if suffix_of(path) in FEATURE_SUFFIXES:
                    raise TiepointError(f"it is for one image; give its folder, or a pattern with {SLOT}")
                is_hloc = hloc.is_hdf5(file)
            self._entries = (hloc.read_hloc if is_hloc else read_colmap)(path)[0]
        self._places = {image: self._locate(name, image) for image, name in names.items()}
        owners: dict[str, Path] = {}
        for image, place in self._places.items():
            if not (other := owners.setdefault(place, image)).samefile(image):
                raise TiepointError(
                    f"{quoted(place)} would be the features of both {names[other]!r} and {names[image]!r}; "
                    "keep each image's under its full name"
                )

    @property
    def paths(self) -> list[Path]:
        """The files that it reads."""
        return [*map(Path, self._places.values() if self._entries is None else [self._path])]

    def read(self, path: Path) -> Features:
        """The features of one of the images, in its upright pixels."""
        place, image = self._places[path], read_image(path)
        if self._entries is not None:
            return _stored(self._entries[place], image, place)
        if suffix_of(place) == ".npz" or zipfile.is_zipfile(place):  # HPatches' custom is 1.ppm.METHOD
            return _sized(_read_arrays(place), image, quoted(place))
        return _stored((read_lowe if suffix_of(place) == ".key" else read_oxford)(place), image, place)

    def _locate(self, name: str, image: Path) -> str:
        """The entry or file of an image. Its name may have more of its path in front."""
        parts = image.resolve().parts
        longer = ("/".join(parts[-count:]) for count in range(name.count("/") + 1, len(parts)))
        for known in (name, *longer):
            if len(found := self._candidates(known)) == 1:
                return found[0]
            if found:
                example = Path(self._path, SLOT + suffix_of(found[0]))
                raise TiepointError(
                    f"{' and '.join(map(quoted, found))} are for one image; choose by a pattern "
                    f"such as {quoted(example)}"
                )
        hint = f"; its names are like {next(iter(self._entries))!r}" if self._entries else ""
        raise TiepointError(f"{quoted(self._path)} has no features for {name!r}{hint}")

    def _candidates(self, name: str) -> list[str]:
        if self._entries is not None:
            return [name] if name in self._entries else []
        folder = [str(Path(self._path, SLOT + suffix)) for suffix in FEATURE_SUFFIXES]
        forms = name, str(PurePosixPath(name).with_suffix(""))
        patterns = [self._path] if SLOT in self._path else folder
        paths = (pattern.replace(SLOT, form) for pattern in patterns for form in forms)
        return [path for path in dict.fromkeys(paths) if Path(path).is_file()]


def called(function: Callable[[np.ndarray], Any], image: Image) -> Features:
    """The features that a user's function makes of an image's pixels."""
    source = f"the function's result for {quoted(image.name)}"
    return _sized(_as_features(function(image.pixels.copy()), source), image, source)


def _as_features(given: Any, source: str) -> Features:
    """Features from `Features`, `Keypoints`, or a pair of positions or `Keypoints` and descriptors."""
    if isinstance(given, Features):
        return given
    if isinstance(given, Keypoints):
        return Features(given, np.empty((len(given), 0), np.uint8))
    if not (isinstance(given, tuple) and len(given) == 2):
        raise TiepointError(
            f"{source} must be Features, Keypoints or (positions, descriptors), not {type(given).__name__}"
        )
    try:
        keypoints = given[0] if isinstance(given[0], Keypoints) else Keypoints.from_points(given[0])
        return Features(keypoints, given[1] if len(keypoints) else np.empty((0, 1), np.uint8))
    except TiepointError as error:
        raise TiepointError(f"in {source}, {error}") from error


def _sized(features: Features, image: Image, source: str) -> Features:
    """The features with the image's size, unless they were made for another."""
    _check_fit(features, image.size, source)
    return replace(features, size=image.size, orientation=image.orientation)


def _stored(features: Features, image: Image, place: str) -> Features:
    _check_fit(features, stored_size(image.size, image.orientation), quoted(place))
    return as_upright(features, image.size, image.orientation)


def _check_fit(features: Features, size: tuple[int, int], source: str) -> None:
    """Features in other units than the image's pixels would just score badly, and nobody would know why."""
    if features.size is not None and tuple(features.size) != size:
        raise TiepointError("{} is for {} × {} pixels, not {} × {}".format(source, *features.size, *size))
    xy, (width, height) = features.keypoints.xy, size
    if len(xy) > 1 and abs(xy).max() <= 1 and xy.any() and min(size) > 2:
        raise TiepointError(f"the positions in {source} are all within ±1; they must be in pixels")
    if (outside := _outside(xy, size)) > max(_STRAYS * len(xy), 1):
        swapped = not _outside(xy[:, ::-1], size)
        cause = "x must come before y" if swapped else "they must be in its pixels, at its full size"
        raise TiepointError(
            f"{outside:,} of the {len(xy):,} positions in {source} lie outside the image of "
            f"{width} × {height}; {cause}"
        )


def _outside(xy: np.ndarray, size: tuple[int, int]) -> int:
    return int(np.count_nonzero(((xy < -_OVERSHOOT) | (xy > np.add(size, _OVERSHOOT))).any(1)))


def _read_arrays(path: str) -> Features:
    """Our own .npz, or one with the arrays "keypoints" and "descriptors", as research code writes them."""
    with reading(path, "features") as file, unchecked(), np.load(file, allow_pickle=False) as arrays:
        plain: Mapping[str, np.ndarray] = {k: arrays[k] for k in ("keypoints", "descriptors") if k in arrays}
    if "keypoints" not in plain:
        return archive.read_archive(path, {"Features": Features}.get)
    xy = np.atleast_2d(plain["keypoints"])[..., :2] if plain["keypoints"].size else np.empty((0, 2))
    return _as_features((xy, plain.get("descriptors", np.empty((len(xy), 0), np.uint8))), quoted(path))
