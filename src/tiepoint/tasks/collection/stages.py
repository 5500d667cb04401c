"""What the stages of one run share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from tiepoint.core.features import Features
from tiepoint.formats.store_file import Record, Work, features_from
from tiepoint.tasks.collection.executors import Executor, Finish, Function
from tiepoint.tasks.collection.recipe import Recipe

# Called with the stage, how many of its items are done, and how many it has.
Progress: TypeAlias = Callable[[str, int, int], None]
Results: TypeAlias = list[tuple[str, Record]]  # what a job gives, by key

_MOST_PIXELS = 110_000_000


@dataclass(frozen=True)
class Run:
    """One call of `match_all`. Scratch files go in `folder`, beside the store."""

    recipe: Recipe
    work: Work
    executor: Executor
    progress: Progress
    folder: Path

    def features(self, key: str) -> Features:
        """From the store."""
        return features_from(self.work[key])

    def can_revisit(self, key: str) -> bool:
        """Whether an image is small enough for refinement and further attempts, which hold all of it."""
        return math.prod(self.work.summary(key)["features"]["size"]) <= _MOST_PIXELS

    def do(
        self, stage: str, total: int, function: Function, jobs: Iterable[Any], keep: Finish | None = None
    ) -> None:
        """Runs jobs that give `total` results in all, and keeps those of each as it ends."""
        done = 0

        def finish(results: list[Any]) -> None:
            nonlocal done
            (keep or self.work.keep)(results)
            done += len(results)
            self.progress(stage, done, total)

        if total:
            self.progress(stage, 0, total)
            self.executor.run(function, jobs, finish)
