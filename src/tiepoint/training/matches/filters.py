"""Training PointCN and OANet: cross-entropy on inliers, then also the error of a weighted eight-point fit."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tiepoint.compute import threads
from tiepoint.matching.nearest import Nearest
from tiepoint.networks.layers.base import fast_precision
from tiepoint.networks.matching.pointcn import eight_point, sampson, weights_of
from tiepoint.training.matches.feature_pairs import FeatureRecipe, Scenes, best_threshold
from tiepoint.training.recipe import Data, Validation, design, generators
from tiepoint.verification.filters.learned import FEWEST, common_frame, match_rows

_MATCHES = 256  # of an example
_COPIES = 2  # examples that one pair gives
_PIXELS = 3.5  # an inlier's distance from its true place
_UNSCORED = 0.1  # the share of examples whose scores say nothing
_PARALLAX = 2e-5  # the eigenvalue from which inliers fix one epipolar geometry
_VALIDATION = 8  # batches
_THRESHOLDS = np.arange(0.3, 0.96, 0.05).round(2)


@dataclass(frozen=True, kw_only=True)
class FilterRecipe(FeatureRecipe):
    """A classifier of nearest-neighbour matches. The geometric loss joins in the second stage.

    Attributes:
        by_distance: that loss is OANet's, the inliers' distances from their epipolar lines, and not
            PointCN's, the difference from the true matrix.
    """

    role: str = "filter"
    batch: int = 32
    rate: float = 8e-3
    stages: tuple[float, ...] = (0.2, 1.0)
    by_distance: bool = False

    def step(self, network: Any, teacher: Any, data: Data[Scenes], count: int, stage: int) -> Tensor:
        rows, inliers = _batch(data.training, count, network)
        with fast_precision(rows.device):
            outputs = network(rows)
        losses = [_balanced_entropy(logits, inliers) for logits in outputs]
        if stage:
            losses += [self._geometric(logits, rows[:, :4], inliers) for logits in outputs]
        return torch.stack(losses).sum() / len(outputs)

    def _geometric(self, logits: Tensor, points: Tensor, inliers: Tensor) -> Tensor:
        """The geometric loss. It needs parallax, or else the eigenvector's gradient is unbounded."""
        true, firmness = eight_point(points, inliers)
        weights = weights_of(logits)
        firm = (firmness > _PARALLAX) & (inliers.sum(1) > 3 * FEWEST) & ((weights > 0).sum(1) > 3 * FEWEST)
        true, points, inliers = true[firm], points[firm], inliers[firm]
        fitted = eight_point(points, weights[firm])[0]
        if self.by_distance:
            errors = 0.5 * (sampson(fitted, points).clamp(max=0.1) * inliers).sum(1) / inliers.sum(1)
        else:
            errors = 0.1 * (2 - 2 * (fitted * true).sum((1, 2)).abs())  # a matrix has no sign
        return errors.sum() / len(logits)

    def validate(self, network: Any, teacher: Any, data: Data[Scenes], count: int) -> Validation:
        batches = [_batch(data.held_out, count, network) for _ in range(_VALIDATION)]
        likelihoods = torch.cat([network(rows)[-1].sigmoid().flatten() for rows, _ in batches]).cpu().numpy()
        right = torch.cat([inliers.flatten() for _, inliers in batches]).cpu().numpy()
        return best_threshold(likelihoods, right, int(right.sum()), _THRESHOLDS)


def _balanced_entropy(logits: Tensor, inliers: Tensor) -> Tensor:
    """Inliers and outliers weigh the same in each pair, unless one kind is very rare."""
    losses = functional.binary_cross_entropy_with_logits(logits, inliers.float(), reduction="none")
    kinds = torch.stack([inliers, ~inliers])
    return ((losses * kinds).sum(2) / kinds.sum(2).clamp(min=_MATCHES // 8)).mean()


def _batch(scenes: Scenes, count: int, network: Any) -> list[Tensor]:
    """The examples' rows, and which are inliers."""
    parts = zip(*threads.run(partial(_examples, scenes), generators(count)), strict=True)
    return [torch.from_numpy(np.concatenate(x)).to(next(network.parameters()).device) for x in parts]


def _examples(scenes: Scenes, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Subsets of one pair's putative matches, after any of the usual tests, rotated and mirrored."""
    pair = scenes.pair(random, rigid=True)
    ratio = 1 if random.random() < 0.6 else random.uniform(0.85, 1)
    matches = Nearest().match(pair.a, pair.b, ratio=ratio, mutual=random.random() < 0.5)
    if len(matches) < FEWEST:
        matches = Nearest().match(pair.a, pair.b, ratio=1, mutual=False)
    i, j = matches.indices.T
    a, b = pair.a.keypoints[i], pair.b.keypoints[j]
    inliers = np.linalg.norm(pair.places[i] - b.xy, axis=1) < np.maximum(_PIXELS, b.scales / 2)
    ends = np.stack(common_frame(a, b, matches.scores))
    rows, labels = [], []
    for _ in range(_COPIES):
        picks = np.resize(random.permutation(len(a)), _MATCHES)
        rotated = (ends.conj() if random.random() < 0.5 else ends)[:, picks] * np.exp(7j * random.random())
        scores = matches.scores[picks] ** random.uniform(0.6, 1.5)  # other descriptors have other ratios
        if random.random() < _UNSCORED:
            scores = np.full(_MATCHES, random.random())
        rows.append(match_rows(rotated[0], rotated[1], scores))
        labels.append(inliers[picks])
    return np.stack(rows), np.stack(labels)


RECIPES = {
    "pointcn": FilterRecipe(network=design("pointcn", width=64, depth=6)),
    "oanet": FilterRecipe(network=design("oanet", width=48, depth=2, clusters=48), by_distance=True),
}
