"""The held-out test of a network that scores pixels: whether its best points come back in another view."""

import torch
from torch import Tensor
from torch.nn import functional

from tiepoint.training.images.image_pairs import Pairs
from tiepoint.training.images.warps import project

MEASURE = "points lost"
_PIXELS_PER_POINT = 500
_RADIUS, _BORDER, _TOLERANCE = 3, 8, 2.0  # pixels


def points_lost(scores_a: Tensor, scores_b: Tensor, pairs: Pairs) -> float:
    """The share of the best peaks of (N, S, S) maps that the other view has not, within two pixels."""
    (a, real_a), (b, real_b) = _best(scores_a, pairs.valid_a), _best(scores_b, pairs.valid_b)
    near = (torch.cdist(project(pairs.b_from_a, a), b) <= _TOLERANCE) & real_a[:, :, None] & real_b[:, None]
    return 1 - near.any(2).float().mean().item()


def _best(scores: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """(N, K, 2) places, and which of them are peaks: a map may have too few."""
    side = scores.shape[-1]
    inner = functional.pad(valid[:, _BORDER:-_BORDER, _BORDER:-_BORDER], (_BORDER,) * 4)
    highest, lowest = (
        sign * functional.max_pool2d(sign * scores, 2 * _RADIUS + 1, 1, _RADIUS) for sign in (1, -1)
    )
    peaks = scores.where(inner & (scores == highest) & (scores > lowest), -torch.inf)
    values, places = peaks.flatten(1).topk(side * side // _PIXELS_PER_POINT)
    return torch.stack([places % side, places // side], 2).float(), values.isfinite()
