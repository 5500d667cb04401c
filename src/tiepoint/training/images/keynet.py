"""Training Key.Net by its multi-scale index proposal loss, which needs no labels.

Each window of one view proposes a point by a soft argmax. It should be where the other view, warped onto
this one, has its maximum. Small windows teach the place of a point, and large ones its rank.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from tiepoint.networks.dense.lift import soft_argmax
from tiepoint.networks.layers.base import fast_precision
from tiepoint.training.images.image_pairs import POINTS_LOST, Pictures, ViewChange, picture_data, points_lost
from tiepoint.training.images.warps import pull
from tiepoint.training.recipe import Data, Recipe, Validation, design

_WINDOWS = {8: 256, 16: 128, 24: 48, 32: 16, 40: 5}  # side, and weight in the loss
_PLAY = 0.5  # pixels of error that cost little: a maximum is rounded by as much
_SIDE, _BORDER = 96, 8  # of a view, and of its rim, where scores see the padding
_CHANGE = ViewChange(rotation=720, scale=1.6, tilt=1.6, shift=0.08)
_TESTS, _TEST_SIDE = 48, 128


@dataclass(frozen=True, kw_only=True)
class KeyNetRecipe(Recipe):
    """Pairs of views at any rotation."""

    measure: ClassVar[str] = POINTS_LOST
    role: str = "detector"
    batch: int = 12
    rate: float = 1e-2
    prepare = staticmethod(picture_data)

    def step(self, network: Any, teacher: None, data: Data[Pictures], count: int, stage: int) -> Tensor:
        pairs = data.training.pairs(count, _SIDE, _CHANGE)
        with fast_precision(pairs.a.device):
            scores = network(torch.cat([pairs.a, pairs.b]))
        scores = scores.float() - network.ground()
        other_from_own = torch.cat([pairs.b_from_a, pairs.b_from_a.inverse()])
        inner = functional.pad(torch.ones_like(_trimmed(scores)), (_BORDER,) * 4)
        others, seen = pull(torch.cat([scores.detach().roll(count, 0), inner], 1), other_from_own).unbind(1)
        valid = torch.cat([pairs.valid_a, pairs.valid_b]) & (seen > 0.99)
        return index_proposal_loss(*map(_trimmed, (scores[:, 0], others, valid)))

    def validate(self, network: Any, teacher: None, data: Data[Pictures], count: int) -> Validation:
        pairs = data.held_out.pairs(_TESTS, _TEST_SIDE, _CHANGE)
        error = points_lost(network(pairs.a)[:, 0], network(pairs.b)[:, 0], pairs)
        return error, {"held_out_points_lost": error}


def index_proposal_loss(scores: Tensor, others: Tensor, valid: Tensor) -> Tensor:
    """The distances, in windows of five sizes, from the soft argmax of (N, S, S) `scores` to the maximum of
    `others`. A window counts by its two responses, and only its `valid` pixels take part.

    The paper squares the distances and takes every window. The few windows whose views choose different peaks
    then drown the rest, as do those whose maximum lies on their rim and is only the foot of a peak outside.
    """
    total = scores.new_zeros(())
    for side, weight in _WINDOWS.items():
        own, other, usable = (
            maps.unfold(1, side, side).unfold(2, side, side) for maps in (scores, others, valid)
        )
        own, other = (maps.where(usable, -1e4) for maps in (own, other))
        height, place = other.flatten(3).max(3)
        target = torch.stack([place % side, place // side], 3) - (side - 1) / 2
        errors = ((soft_argmax(own, 1.0) - target).square().sum(3) + _PLAY**2).sqrt()
        responses = own.detach().amax((3, 4)).relu() + height.relu() + 1e-3
        shares = responses * usable.float().mean((3, 4)) * (target.abs().amax(3) < side / 2 - 1)
        total = total + weight * (shares * errors).sum() / (shares.sum() + 1e-6)
    return total / sum(_WINDOWS.values())


def _trimmed(maps: Tensor) -> Tensor:
    return maps[..., _BORDER:-_BORDER, _BORDER:-_BORDER]


RECIPES = {"keynet": KeyNetRecipe(network=design("keynet", gain=16.0))}
