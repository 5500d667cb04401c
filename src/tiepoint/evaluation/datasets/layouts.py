"""Recognising a data set, and choosing its pairs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tiepoint.core.errors import TiepointError
from tiepoint.evaluation.datasets.reconstructions import CAMERAS, is_reconstruction, read_reconstruction
from tiepoint.evaluation.datasets.scenes import BenchmarkScene, Pair, some
from tiepoint.evaluation.datasets.sequences import is_sequence, read_sequence
from tiepoint.formats.access import PathLike, quoted
from tiepoint.formats.interchange.brown import is_brown
from tiepoint.formats.text.pair_list import read_pairs

MAX_PAIRS = 500  # of a scene whose pairs are not listed
_KINDS = {"planar": is_sequence, "pose": is_reconstruction, "patches": is_brown}
_DEPTH = 3  # archives unpack into a folder of their own, and people keep that in another


def recognise(data: PathLike) -> tuple[str, dict[str, Path]]:
    """The protocol that a folder calls for, and the folder of each scene by name."""
    if not isinstance(data, (str, os.PathLike)):
        raise TiepointError(f"the data must be a folder, not {type(data).__name__}")
    if not (root := Path(data)).is_dir():
        raise TiepointError(f"there is no folder {quoted(data)}")
    if not (found := _search(root, _DEPTH)):
        raise TiepointError(
            f"{quoted(data)} holds no data set: expected Oxford's (img1.ppm, H1to2p), HPatches sequences "
            "(1.ppm, H_1_2), Brown's (patches0000.bmp, info.txt), or a COLMAP model with its images"
        )
    if len(examples := {kind: folder for folder, kind in found.items()}) > 1:
        listed = " and ".join(f"{kind} data in {quoted(folder)}" for kind, folder in examples.items())
        raise TiepointError(f"there is {listed}; give a folder with one kind")
    if len(found) == 1:
        return next(iter(examples)), {Path(os.path.abspath(folder)).name: folder for folder in found}  # noqa: PTH100
    common = os.path.commonpath(list(found))
    return next(iter(examples)), {folder.relative_to(common).as_posix(): folder for folder in found}


def read_scenes(
    protocol: str,
    folders: Mapping[str, Path],
    images: PathLike | None,
    pairs: PathLike | None,
    max_pairs: int | None,
    seed: int,
) -> dict[str, BenchmarkScene]:
    """The scenes of photographs, each with its pairs to measure, which may be none."""
    if images is not None and (protocol != "pose" or len(folders) > 1):
        raise TiepointError("a folder of images goes only with a single scene of poses")
    root = None if images is None else Path(images)
    unlisted = 0 if pairs is not None else max_pairs or MAX_PAIRS
    read = read_sequence if protocol == "planar" else lambda x: read_reconstruction(x, root, unlisted, seed)
    scenes = {name: read(folder) for name, folder in folders.items()}
    if pairs is not None:
        if protocol == "planar":
            raise TiepointError("a sequence's pairs are those of its homographies; it takes no list")
        scenes = _listed(scenes, pairs)
    most = max_pairs or (MAX_PAIRS if pairs is None else None)
    scenes = {
        name: replace(scene, pairs=[scene.pairs[row] for row in some(len(scene.pairs), most, seed)])
        for name, scene in scenes.items()
    }
    if not any(scene.pairs for scene in scenes.values()):
        raise TiepointError("no two images seem to see the same thing; list the pairs to measure")
    return scenes


def files_of(folders: Mapping[str, Path], scenes: Mapping[str, BenchmarkScene]) -> list[Path]:
    """The files of these scenes that an output could be named like."""
    images = [path for scene in scenes.values() for path in scene.images.values()]
    return images + [folder / CAMERAS for folder in folders.values()]


def full_name(scene: str, image: str, scenes: Mapping[str, BenchmarkScene]) -> str:
    """An image's name for the user: its scene comes first only where there are several."""
    return image if len(scenes) == 1 else f"{scene}/{image}"


def _search(folder: Path, depth: int) -> dict[Path, str]:
    if not os.access(folder, os.R_OK | os.X_OK):
        return {}
    if kind := next((kind for kind, test in _KINDS.items() if test(folder)), None):
        return {folder: kind}
    entries = sorted(folder.iterdir()) if depth else []
    below = [path for path in entries if path.name[0] != "." and path.is_dir()]
    return {scene: kind for path in below for scene, kind in _search(path, depth - 1).items()}


def _listed(scenes: Mapping[str, BenchmarkScene], path: PathLike) -> dict[str, BenchmarkScene]:
    homes = {
        full_name(name, image, scenes): (name, image) for name in scenes for image in scenes[name].images
    }
    pairs: dict[str, list[Pair]] = {name: [] for name in scenes}
    for a, b in dict.fromkeys(read_pairs(path, homes)):
        if a == b or homes[a][0] != homes[b][0]:
            raise TiepointError(f"{a!r} and {b!r} in {quoted(path)} are not two images of one scene")
        pairs[homes[a][0]].append((homes[a][1], homes[b][1]))
    return {name: replace(scene, pairs=pairs[name]) for name, scene in scenes.items()}
