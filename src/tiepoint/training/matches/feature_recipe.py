"""What the recipes of matchers and of filters share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from tiepoint.training.data import Data
from tiepoint.training.job import Job
from tiepoint.training.matches.feature_pairs import Scenes, feature_data
from tiepoint.training.recipe import Recipe, Validation


@dataclass(frozen=True, kw_only=True)
class FeatureRecipe(Recipe):
    """A network that learns from pairs of feature sets.

    Attributes:
        features: the method that extracts them.
    """

    measure: ClassVar[str] = "1 - F1 of matches"
    features: str = "tienet"

    def scenes(self, minutes: float, device: torch.device) -> int:
        return min(2 * super().scenes(minutes, device), 1000)

    def prepare(self, job: Job) -> Data[Scenes]:
        return feature_data(job, self.features)


def best_threshold(
    likelihoods: np.ndarray, right: np.ndarray, possible: int, thresholds: np.ndarray
) -> Validation:
    """One minus the best F1 score, and the threshold, precision and recall that give it."""
    kept = likelihoods >= thresholds[:, None]
    hits, given = (kept & right).sum(1), kept.sum(1)
    scores = 2 * hits / np.maximum(given + possible, 1)
    k = scores.argmax()
    return 1 - float(scores[k]), {
        "threshold": float(thresholds[k]),
        "held_out_precision": float(hits[k] / max(given[k], 1)),
        "held_out_recall": float(hits[k] / max(possible, 1)),
    }
