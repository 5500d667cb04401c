"""What a fitted recipe is given, and what it gives back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.evaluation.protocols.patch_pairs import PatchPairs, cut_pairs
from tiepoint.formats.image.opening import read_image
from tiepoint.imaging.intensity import intensity
from tiepoint.training.pictures import TrainingFile, as_bytes
from tiepoint.training.render import render, resize

_MOST_PIXELS = 640 * 640


class Outcome(NamedTuple):
    """The arrays to store, as they are, and how many steps or examples went into them."""

    tensors: dict[str, np.ndarray]
    steps: int


@dataclass(frozen=True)
class Material:
    """The pictures and the budget of one run.

    Attributes:
        greys: (H, W) uint8 photographs, in random order.
        seconds: the most that a recipe which searches may take.
        report: takes each line of progress.
    """

    greys: Sequence[np.ndarray]
    seed: int
    seconds: float
    report: Callable[[str], None]

    def views(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Two uint8 renderings of each picture, and the 3×3 matrix from the first to the second."""
        for index, grey in enumerate(self.greys):
            random = np.random.default_rng([self.seed, index])
            (a, from_a), (b, from_b) = (render(grey / np.float32(255), random) for _ in range(2))
            yield a, b, np.linalg.solve(from_b, from_a)

    def pairs(self, count: int = 200) -> Iterator[PatchPairs]:
        """Up to `count` corresponding DoG keypoints from the two views of each picture."""
        found = False
        for views in self.views():
            if len((pairs := cut_pairs(*views, count=count)).a):
                found = True
                yield pairs
        if not found:
            raise TiepointError("the pictures have too little texture to learn from")


class FittedRecipe(NamedTuple):
    """The function that fits a descriptor, and how many pictures it takes unless the caller says."""

    fit: Callable[[Material], Outcome]
    pictures: int


def read_grey(picture: TrainingFile) -> np.ndarray:
    """The whole of it, as one of `Material.greys`."""
    grey = intensity(read_image(picture.path))[0]
    if grey.size > _MOST_PIXELS:
        height, width = np.ceil(np.multiply(grey.shape, np.sqrt(_MOST_PIXELS / grey.size))).astype(int)
        grey = resize(grey, width, height)[0]
    return as_bytes(picture.checked(grey))
