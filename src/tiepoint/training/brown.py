"""Training pairs from a Brown (PhotoTour) folder: sheets of 64 × 64 patches, and `info.txt`.

Each line of `info.txt` starts with the number of the 3-D point that the next patch shows.
"""

from pathlib import Path

import numpy as np
import torch

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import quoted, reading
from tiepoint.formats.images import read_image
from tiepoint.imaging.scale_space import ScaleSpace
from tiepoint.networks.transformer import levels_of
from tiepoint.training.bank import Data, Scene

_PATCH, _ACROSS = 64, 16  # pixels of a patch; patches along a sheet
_RADIUS = 12.0  # σ: a patch stands for what most networks see of a keypoint


def is_brown(folder: Path) -> bool:
    """Whether a folder has that layout."""
    return (folder / "info.txt").is_file() and (folder / "patches0000.bmp").is_file()


def brown_data(folder: Path, sheets: int, device: torch.device, seed: int) -> Data:
    """All pairs of patches of one point that share one of the first `sheets` sheets."""
    with reading(folder / "info.txt", "the list of patches") as file:
        points = np.loadtxt(file, np.int64, usecols=0, ndmin=1)

    def scene(span: tuple[int, int]) -> Scene:
        number, shown = span[0] // _ACROSS**2, points[slice(*span)]
        sheet = read_image(path := folder / f"patches{number:04}.bmp")
        if sheet.size != (_PATCH * _ACROSS,) * 2:
            raise TiepointError(f"{quoted(path)} is not a sheet of 16 × 16 patches of 64 × 64 pixels")
        pairs = np.random.default_rng([seed, number]).permutation(
            np.argwhere(np.triu(shown[:, None] == shown, 1))
        )
        frames = np.zeros((len(pairs), 2, 2, 3))
        frames[..., :2] = np.eye(2) * _PATCH / (2 * _RADIUS)
        frames[..., 2] = (np.stack([pairs % _ACROSS, pairs // _ACROSS], 2) + 0.5) * _PATCH - 0.5
        images, slips = [levels_of(ScaleSpace(sheet).pyramid)], np.tile(np.eye(2), (len(pairs), 1, 1))
        return Scene(
            images, np.zeros_like(pairs), frames, slips, shown[pairs[:, 0]], np.zeros((len(pairs), 3))
        )

    made = [s for s in threads.run(scene, threads.spans(len(points), _ACROSS**2)[:sheets]) if len(s.views)]
    if len(made) < 2:
        raise TiepointError(
            f"training needs two sheets with matching patches, but {quoted(folder)} has {len(made)}"
        )
    return Data.split([[scene] for scene in made], "brown", device, _RADIUS * (1 - 1 / _PATCH))
