"""Reading a folder of pictures to train on. Every recipe does it this way."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import quoted
from tiepoint.formats.folders import find_files
from tiepoint.training.job import Job
from tiepoint.training.render import resize

_SIDE, _SMALLEST_SIDE = 640, 64  # of a window
_MOST_REDUCTION = 4.0  # of the part that a window is cut from
_WAVE = 16  # pictures for each thread, between reports of those that were skipped

Made = TypeVar("Made")


class TrainingFile(NamedTuple):
    """One file of the folder.

    Attributes:
        number: its place among them.
        share: the number wanted, over the number of files.
        random: its own, so that threads change nothing.
    """

    path: Path
    number: int
    share: float
    random: np.random.Generator

    def checked(self, values: np.ndarray) -> np.ndarray:
        """The picture's (H, W) or (H, W, 3) values from 0 to 1, if they can be trained on."""
        if min(values.shape[:2]) < _SMALLEST_SIDE:
            raise TiepointError(f"{quoted(self.path)} is under {_SMALLEST_SIDE} pixels wide or high")
        if not np.ptp(values):
            raise self.too_plain()
        return values.clip(0, 1)

    def too_plain(self) -> TiepointError:
        """The reason to skip it, if it gives too little to learn from."""
        return TiepointError(f"{quoted(self.path)} has too little texture")


def gather(make: Callable[[TrainingFile], Made], job: Job, wanted: int) -> list[Made]:
    """The results of `make` for up to `wanted` random pictures of the job, and for at least two.

    Those that it refuses are named and skipped.
    """
    root, names = find_files(job.pictures)

    def attempt(number: int) -> Made | str:
        random = np.random.default_rng([job.seed, number])
        try:
            return make(TrainingFile(root / names[number], number, wanted / len(names), random))
        except TiepointError as error:
            return f"skipped: {error}"

    waiting = np.random.default_rng(job.seed).permutation(len(names)).tolist()
    made: list[Made] = []
    while numbers := waiting[: min(wanted - len(made), _WAVE * threads.thread_count())]:
        del waiting[: len(numbers)]
        for outcome in threads.run(attempt, numbers):
            if isinstance(outcome, str):
                job.report(outcome)
            else:
                made.append(outcome)
    if len(made) < 2:
        raise TiepointError(
            f"training needs two usable pictures, one to hold out, but {quoted(job.pictures)} has {len(made)}"
        )
    return made


def as_bytes(values: np.ndarray) -> np.ndarray:
    """uint8, from values from 0 to 1."""
    return (values * 255 + 0.5).astype(np.uint8)


def cut_window(grey: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A part of a large picture, at any of several resolutions, and the matrix from it to the picture."""
    shape = grey.shape[:2]
    if max(shape) <= _SIDE:
        return grey, np.eye(3)
    most = min(max(shape) / _SIDE, min(shape) / _SMALLEST_SIDE, _MOST_REDUCTION)
    reduction = most ** random.random()
    height, width = np.minimum(shape, int(_SIDE * reduction))
    top, left = random.integers(0, np.subtract(shape, (height, width)), endpoint=True)
    part = np.ascontiguousarray(grey[top : top + height, left : left + width])
    window, matrix = resize(part, round(width / reduction), round(height / reduction))
    matrix[:2, 2] += left, top
    return window, matrix
