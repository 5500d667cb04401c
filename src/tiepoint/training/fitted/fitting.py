"""Running a fitted recipe: what it is given, and what becomes of its arrays."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tiepoint.catalogue.entries import LEARNED
from tiepoint.core.errors import TiepointError
from tiepoint.core.files import partial_folder
from tiepoint.evaluation.protocols.patch_pairs import PatchPairs, cut_pairs, false_positive_rate
from tiepoint.formats.image.opening import read_image
from tiepoint.formats.weights.files import SUFFIX, Weights, write_weights
from tiepoint.imaging.intensity import intensity
from tiepoint.networks.runtime.fitted import ROLE
from tiepoint.training.job import Job
from tiepoint.training.pictures import TrainingFile, as_bytes, gather
from tiepoint.training.render import render, resize

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 30
_MOST_PIXELS = 640 * 640
# The arrays to store, as they are, and how many steps or examples went into them.
Outcome: TypeAlias = tuple[dict[str, np.ndarray], int]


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


def _read_grey(picture: TrainingFile) -> np.ndarray:
    """The whole of it, as one of `Material.greys`."""
    grey = intensity(read_image(picture.path))[0]
    if grey.size > _MOST_PIXELS:
        height, width = np.ceil(np.multiply(grey.shape, np.sqrt(_MOST_PIXELS / grey.size))).astype(int)
        grey = resize(grey, width, height)[0]
    return as_bytes(picture.checked(grey))


def fit(job: Job) -> dict[str, Any]:
    """Runs a recipe, scores its descriptor on held-out pictures, writes the file and returns its record."""
    recipe, seed, report = job.recipe, job.seed, job.report
    run, usual = LEARNED[recipe].recipe
    greys = gather(_read_grey, job, job.scenes or usual)
    held = min(max(round(len(greys) * _HELD_OUT_SHARE), 1), _MOST_HELD_OUT)
    learnt = greys[held:]
    tests = list(Material(greys[:held], seed, 0, report).pairs())
    job.warn_of_replacing()
    report(f"fitting {recipe} to {len(learnt):,} pictures")
    start = time.perf_counter()
    tensors, steps = run(Material(learnt, seed, 60 * job.minutes, report))
    record: dict[str, Any] = {
        "recipe": recipe,
        "role": ROLE,
        "licence": job.licence,
        "training": {"seed": seed, "seconds": round(time.perf_counter() - start, 1), "steps": int(steps)},
        "data": {"credit": job.credit, "kind": "photographs", "pictures": len(learnt), "held_out": held},
    }
    with partial_folder(job.output.parent) as trials:  # what is scored is what a user will load
        write_weights(Weights(tensors, record), trial := Path(trials, recipe + SUFFIX))
        record["held_out_fpr95"] = false_positive_rate(LEARNED[recipe](weights=trial), tests)
    write_weights(Weights(tensors, record), job.output)
    return record
