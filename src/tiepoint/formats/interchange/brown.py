"""The Brown (PhotoTour) layout: sheets of 16 × 16 patches of 64 × 64 pixels, and lists.

Each line of `info.txt` starts with the number of the 3-D point that the next patch shows. Each line of an
`m50_*.txt` is a pair for testing: a patch, its point and a spare column, then the same for the other patch.
"""

from pathlib import Path

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.formats.access import PathLike, quoted, reading
from tiepoint.formats.image.opening import read_image

PATCH, ACROSS = 64, 16  # pixels of a patch; patches along a sheet
RADIUS = 12.0  # σ: a patch stands for what most networks see of a keypoint
STANDARD_PAIRS = "m50_100000_100000_0.txt"


def is_brown(folder: Path) -> bool:
    """Whether a folder has that layout."""
    return (folder / "info.txt").is_file() and (folder / "patches0000.bmp").is_file()


def read_points(folder: Path) -> np.ndarray:
    """(N,) the 3-D point of each patch."""
    with reading(folder / "info.txt", "the list of patches") as file:
        return np.loadtxt(file, np.int64, usecols=0, ndmin=1)


def read_sheet(folder: Path, number: int) -> Image:
    """The sheet that starts with patch 256 × `number`."""
    sheet = read_image(path := folder / f"patches{number:04}.bmp")
    if sheet.size != (PATCH * ACROSS,) * 2:
        raise TiepointError(f"{quoted(path)} is not a sheet of 16 × 16 patches of 64 × 64 pixels")
    return sheet


def read_patch_pairs(path: PathLike, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(M, 2) numbers of patches, and (M,) whether they match. The list must agree with `points`."""
    with reading(path, "pairs of patches") as file:
        table = np.loadtxt(file, np.int64, usecols=(0, 3, 1, 4), ndmin=2)
        pairs, shown = table[:, :2], table[:, 2:]
        if ((pairs < 0) | (pairs >= len(points))).any() or (points[pairs] != shown).any():
            raise TiepointError("its patches and points are not those of info.txt")
        return pairs, shown[:, 0] == shown[:, 1]
