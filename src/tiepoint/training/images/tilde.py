"""Training TILDE on stacks of one view in several lights.

The keypoints are the DoG points that recur in most of a stack. The regressor must then find them in all of
it, also where DoG failed.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from tiepoint.compute import threads
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.dog import Dog
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.dense.tilde import REACH
from tiepoint.training.images import daylight
from tiepoint.training.images.image_pairs import (
    POINTS_LOST,
    Pairs,
    Pictures,
    ViewChange,
    picture_data,
    points_lost,
)
from tiepoint.training.images.warps import pixels
from tiepoint.training.job import Job
from tiepoint.training.recipe import Data, Recipe, Validation, design, generators

_SIDE = 98
_LIGHTS, _SHOWN = 5, 2  # all of a stack's views choose the keypoints, and the network sees a few
_ROTATED = ViewChange(rotation=720, scale=1, tilt=1, perspective=0, shift=0, light=0)
_SCALES = 1.3, 4.0  # σ of the blobs that fit the filters
_SAME = 1.5  # pixels within which two detections are one point
_PIXELS_PER_POINT = 300
_PEAK = 4.0  # pixels; the radius of the ideal response
_SHAPE, _TIME = 1.0, 0.3  # weights in the loss
_TESTS = 48


@dataclass(frozen=True, kw_only=True)
class TildeRecipe(Recipe):
    """The three losses of the paper."""

    measure: ClassVar[str] = POINTS_LOST
    role: str = "detector"
    batch: int = 12
    rate: float = 5e-4

    def prepare(self, job: Job) -> Data[Pictures]:
        return picture_data(job, colour=True)

    def step(self, network: Any, teacher: None, data: Data[Pictures], count: int, stage: int) -> Tensor:
        stacks = _stacks(data.training, count, _LIGHTS)
        places, side = threads.run(recurring, stacks), _SIDE - 2 * REACH
        images = torch.from_numpy(np.stack(stacks)[:, :_SHOWN]).to(data.training.device)
        scores = network.inner(images.flatten(0, 1)).view(count, _SHOWN, side * side)
        grid = pixels(side, side, images.device).view(-1, 2) + REACH
        losses = [tilde_loss(own, grid, grid.new_tensor(xy)) for own, xy in zip(scores, places, strict=True)]
        return torch.stack(losses).mean()

    def validate(self, network: Any, teacher: None, data: Data[Pictures], count: int) -> Validation:
        stacks = torch.from_numpy(np.stack(_stacks(data.held_out, _TESTS, 2), 1)).to(data.held_out.device)
        a, b = (network(views)[:, 0] for views in stacks)
        everywhere, still = torch.ones_like(a, dtype=torch.bool), torch.eye(3, device=a.device)
        error = points_lost(a, b, Pairs(stacks[0], stacks[1], everywhere, everywhere, still))
        return error, {"held_out_points_lost": error}


def tilde_loss(scores: Tensor, grid: Tensor, keypoints: Tensor) -> Tensor:
    """The loss of (V, P) scores in V lights at (P, 2) pixels, given (K, 2) keypoints.

    A squared hinge puts keypoints above 2 and far pixels below 0; around a keypoint the response should fall
    as a peak does; and it should not change with the light.
    """
    time = scores.relu().var(0).mean()
    if not len(keypoints):
        return scores.relu().square().mean() + _TIME * time
    distances = torch.cdist(grid, keypoints)
    (distance, owner), (offset, top) = distances.min(1), distances.min(0)
    near, shown = distance < _PEAK, offset < 1
    ideal = 2 ** (1 - (distance / _PEAK) ** 2) - 1  # round at the top, so that a parabola finds it
    tops = scores[:, top]
    margins = _mean((2 - tops).relu().square(), shown) + 4 * _mean(scores.relu().square(), ~near)
    shape = _mean(
        (scores - tops[:, owner] * ideal / ideal[top][owner].clamp_min(0.5)).square(), near & shown[owner]
    )
    return margins + _SHAPE * shape + _TIME * time


def recurring(views: np.ndarray) -> np.ndarray:
    """(K, 2): the strongest of the DoG points that most of (V, 3, H, W) views have."""
    found = [_blobs(view.mean(0)) for view in views]
    points, light = Keypoints.join(found), np.repeat(np.arange(len(views)), [len(part) for part in found])
    distances = np.linalg.norm(points.xy[:, None] - points.xy, axis=2)
    same = distances < _SAME
    support = (same @ (light[:, None] == np.arange(len(views)))).sum(1)
    free, chosen = support > len(views) / 2, []
    for row in np.argsort(-(same @ points.scores), kind="stable"):
        if free[row]:
            chosen.append(points.xy[same[row]].mean(0))
            free &= distances[row] > _PEAK
    return np.reshape(chosen[: views[0, 0].size // _PIXELS_PER_POINT], (-1, 2))


def _blobs(grey: np.ndarray) -> Keypoints:
    space = PreparedImage(Image(grey))
    space.grey[:] = grey  # a dull view must stay dull
    found = Dog(contrast=0.02, edge=10).detect(space)
    return found[(found.scales >= _SCALES[0]) & (found.scales <= _SCALES[1])]


def _stacks(pictures: Pictures, count: int, lights: int) -> list[np.ndarray]:
    scenes = pictures.views(count, 1, _SIDE, _ROTATED).images[0].cpu().numpy()
    return threads.run(
        lambda job: daylight.stack(job[0], lights, job[1]), [*zip(scenes, generators(count), strict=True)]
    )


def _mean(values: Tensor, where: Tensor) -> Tensor:
    return (values.mean(0) * where).sum() / where.sum().clamp_min(1)


RECIPES = {"tilde": TildeRecipe(network=design("tilde"))}
