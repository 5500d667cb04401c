"""What every layout of photographs comes to: images by name, pairs of them, and the truth about a pair."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tiepoint.core.features import Features
from tiepoint.core.reconstruction import Shot
from tiepoint.evaluation.metrics.truth import Plane

Pair: TypeAlias = tuple[str, str]
Truth: TypeAlias = Plane | tuple[Shot, Shot]


@dataclass(frozen=True, eq=False)
class BenchmarkScene:
    """Photographs of one thing.

    Attributes:
        images: the file of each, by its name in the scene.
        pairs: those to measure.
        truth: for a pair, given its features, which know the size and orientation of their images.
    """

    images: Mapping[str, Path]
    pairs: Sequence[Pair]
    truth: Callable[[Pair, Features, Features], Truth]


def some(count: int, most: int | None, seed: int) -> np.ndarray:
    """A random choice of rows, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])
