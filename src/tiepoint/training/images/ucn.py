"""UCN's training: the correspondence contrastive loss, with the nearest wrong cell as each point's negative.

The paper trains on measured flow. Here the truth comes from homographies of photographs, with a second layer
that moves on its own, so that the network also meets the edges of objects.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from tiepoint.networks.dense.ucn import CELL
from tiepoint.networks.layers.base import fast_precision
from tiepoint.training.images.image_pairs import Pairs, Pictures, ViewChange, picture_data
from tiepoint.training.images.warps import pixels, project, pull, sample
from tiepoint.training.recipe import Data, Recipe, Validation, design, recorded

_SIDE, _POINTS = 112, 256
_MARGIN = 1.3
_APART = 7.0  # pixels from the truth at which a cell is wrong
_COVER = 0.7  # the second layer lies where smooth noise exceeds this
_TEST_BATCHES, _TEST_SIDE, _CORRECT = 4, 160, 4.0


class _PointBatch(NamedTuple):
    """Images, (N, P, 2) points of `a`, their partners, and whether `b` shows each."""

    a: Tensor
    b: Tensor
    xy_a: Tensor
    xy_b: Tensor
    shown: Tensor


@dataclass(frozen=True, kw_only=True)
class UcnRecipe(Recipe):
    """The contrastive loss, on views that differ by `change`."""

    measure: ClassVar[str] = "misplaced points"
    change: ViewChange = field(default_factory=partial(ViewChange, rotation=50.0, shift=0.1, light=0.7))
    role: str = "dense"
    batch: int = 16
    rate: float = 8e-3
    prepare = staticmethod(picture_data)

    def step(self, network: Any, teacher: Any, data: Data[Pictures], count: int, stage: int) -> Tensor:
        batch = _layered(data.training.pairs(count, _SIDE, self.change))
        with fast_precision(batch.a.device):
            a, b = network(torch.cat([batch.a, batch.b])).chunk(2)
        first = functional.normalize(sample(a, batch.xy_a, CELL), dim=-1)
        second = functional.normalize(sample(b, batch.xy_b, CELL), dim=-1)
        losses = (first - second).square().sum(-1)
        for rows, cells, truth in (first, b, batch.xy_b), (second, a, batch.xy_a):
            others = cells.flatten(2).mT
            with torch.no_grad():
                right = torch.cdist(truth, _centres(cells)) < _APART
                hardest = (rows @ others.mT).masked_fill_(right, -2).max(-1, keepdim=True).indices
            distances = (rows - others.take_along_dim(hardest, 1)).norm(dim=-1)
            losses = losses + (_MARGIN - distances).relu().square() / 2
        return (losses * batch.shown).sum() / batch.shown.sum().clamp(min=1)

    def validate(self, network: Any, teacher: Any, data: Data[Pictures], count: int) -> Validation:
        """The share of random points whose nearest cell lies over 4 pixels from the truth."""
        misplaced = []
        for _ in range(_TEST_BATCHES):
            batch = _layered(data.held_out.pairs(4, _TEST_SIDE, self.change))
            a, b = network(torch.cat([batch.a, batch.b])).chunk(2)
            found = _centres(b)[(sample(a, batch.xy_a, CELL) @ b.flatten(2)).argmax(-1)]
            misplaced.append(((found - batch.xy_b).norm(dim=-1) > _CORRECT)[batch.shown])
        error = torch.cat(misplaced).float().mean().item()
        return error, {"held_out_correct": 1 - error}

    def record(self) -> dict[str, Any]:
        return {"training": {"change": recorded(self.change)}}


def _centres(cells: Tensor) -> Tensor:
    return (pixels(cells.shape[2], cells.shape[3], cells.device).view(-1, 2) + 0.5) * CELL - 0.5


def _layered(pairs: Pairs) -> _PointBatch:
    """Lays blobs of the previous pair over every other pair, and picks points."""
    count, _, _, side = pairs.a.shape
    noise = functional.interpolate(torch.randn(count, 1, 4, 4, device=pairs.a.device), side, mode="bicubic")
    noise[::2] = 0
    upper = Pairs(*(part.roll(1, 0) for part in pairs))
    cover_a = ((noise > _COVER) & upper.valid_a[:, None]).float()
    cover_b = pull(cover_a, upper.b_from_a.inverse())
    xy_a = torch.rand(count, _POINTS, 2, device=noise.device) * (side - 1)
    on_top = sample(cover_a, xy_a, 1) > 0.5
    xy_b = torch.where(on_top, project(upper.b_from_a, xy_a), project(pairs.b_from_a, xy_a))
    below = (sample(pairs.valid_a[:, None].float(), xy_a, 1) > 0.5) & (sample(cover_b, xy_b, 1) < 0.5)
    a, b = pairs.a.lerp(upper.a, cover_a), pairs.b.lerp(upper.b, cover_b)
    return _PointBatch(a, b, xy_a, xy_b, (on_top | below)[..., 0])


RECIPES = {"ucn": UcnRecipe(network=design("ucn", widths=[24, 32, 64, 128], outputs=64))}
