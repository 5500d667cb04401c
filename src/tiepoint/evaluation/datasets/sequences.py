"""Planar sequences: a first image, others, and a homography from the first to each.

Oxford's are img1.ppm, img2.ppm and H1to2p. Those of HPatches are 1.ppm, 2.ppm and H_1_2.
"""

import re
from pathlib import Path

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.evaluation.datasets.scenes import BenchmarkScene, Pair
from tiepoint.evaluation.metrics.truth import Plane
from tiepoint.formats.access import quoted, reading, suffix_of, text_of
from tiepoint.formats.text.numbers import numbers_in

_STEMS = {r"H1to(\d+)p(?:\.txt)?": "img{}", r"H_1_(\d+)(?:\.txt)?": "{}"}
_SUFFIXES = (".ppm", ".pgm", ".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")  # the original first


def is_sequence(folder: Path) -> bool:
    """Whether a folder has either layout."""
    return bool(_homographies(folder))


def read_sequence(folder: Path) -> BenchmarkScene:
    """The first image paired with each that has a homography."""
    files = [path for path in folder.iterdir() if suffix_of(path) in _SUFFIXES]

    def image(stem: str, truth: Path) -> str:
        if not (found := [path for path in files if path.stem == stem]):
            raise TiepointError(f"{quoted(truth)} needs the image {stem}, as {', '.join(_SUFFIXES)}")
        return min(found, key=lambda path: _SUFFIXES.index(suffix_of(path))).name

    matrices = {
        (image(stem.format(1), path), image(stem.format(number), path)): _matrix(path)
        for number, stem, path in _homographies(folder)
    }

    def truth(pair: Pair, a: Features, b: Features) -> Plane:
        assert a.size and b.size
        return Plane(matrices[pair], a.size, b.size)

    return BenchmarkScene({name: folder / name for pair in matrices for name in pair}, list(matrices), truth)


def _homographies(folder: Path) -> list[tuple[int, str, Path]]:
    return sorted(
        (int(found[1]), stem, path)
        for path in folder.glob("H*")
        for pattern, stem in _STEMS.items()
        if (found := re.fullmatch(pattern, path.name))
    )


def _matrix(path: Path) -> np.ndarray:
    with reading(path, "homography") as file:
        if len(numbers := numbers_in(text_of(file)) or []) != 9:
            raise TiepointError("it must hold the nine numbers of a 3×3 matrix, with decimal points")
        return Plane(np.reshape(numbers, (3, 3)), (1, 1), (1, 1)).b_from_a
