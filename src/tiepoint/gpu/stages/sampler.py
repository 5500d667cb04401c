"""The patch sampler for round frames. Kernels call it, so patches never pass through memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from tiepoint.gpu.kernel import kernel, padded, power_of_two, upload
from tiepoint.imaging.pyramid import ALIGNMENT
from tiepoint.imaging.sampler import Grid

_ALIGNMENT = tl.constexpr(ALIGNMENT)
_MOST_LEVELS = tl.constexpr(32)  # the largest image has 21


class Pyramids(NamedTuple):
    """The (B, length) words of each image's `Pyramid`, and the table that they share."""

    words: torch.Tensor
    table: torch.Tensor

    @property
    def arguments(self) -> tuple:
        """The first arguments of `sample`."""
        return self.words, self.words.shape[1], self.table, len(self.table)


def upload_grids(grids: Sequence[Grid], device: torch.device) -> torch.Tensor:
    """(G, P, 3) float32: each point and its grid's blur, with G and P padded to powers of two."""
    rows = np.array([np.c_[grid.points, np.full(len(grid.points), grid.blur)] for grid in grids])
    return upload(padded(rows, *map(power_of_two, rows.shape[:2]), 3), np.float32, device)


@kernel
def sample(
    words: tl.tensor,
    length: tl.int32,
    table: tl.tensor,
    levels: tl.int32,
    x: tl.tensor,
    y: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    grids: tl.tensor,
    GRIDS: tl.constexpr,
    POINTS: tl.constexpr,
) -> tl.tensor:
    """(GRIDS, POINTS) values in the pyramid's units, from the image on the launch's second axis.

    The frame is [[cos, -sin], [sin, cos]], which includes σ.
    """
    grids += tl.arange(0, GRIDS)[:, None] * (3 * POINTS)
    level = tl.arange(0, _MOST_LEVELS)[None, :]
    least = tl.load(table + 6 * level, level < levels, float("inf"))
    served = tl.sqrt(cos * cos + sin * sin) * tl.load(grids + 2) >= least
    table += 6 * (tl.sum(served.to(tl.int32), 1)[:, None] - 1)
    scale, right, bottom = tl.load(table + 1), tl.load(table + 2), tl.load(table + 3)
    stride, offset = tl.load(table + 4).to(tl.int32), tl.load(table + 5).to(tl.int32) * _ALIGNMENT

    point = grids + 3 * tl.arange(0, POINTS)[None, :]
    u, v = tl.load(point), tl.load(point + 1)
    at_x = tl.minimum(tl.maximum((x + cos * u - sin * v) * scale, 0.0), right)
    at_y = tl.minimum(tl.maximum((y + sin * u + cos * v) * scale, 0.0), bottom)
    column, row = at_x.to(tl.int32), at_y.to(tl.int32)
    word = words + tl.program_id(1).to(tl.int64) * length + (offset + row * stride + column)
    left, beside, across = tl.load(word), tl.load(word + 1), at_x - column
    upper = (left & 0xFFFF) + ((beside & 0xFFFF) - (left & 0xFFFF)) * across
    lower = (left >> 16) + ((beside >> 16) - (left >> 16)) * across
    return upper + (lower - upper) * (at_y - row)


@kernel
def gradients(patch: tl.tensor, at: tl.tensor, SIDE: tl.constexpr) -> tl.tuple:
    """Differences to the right and downwards, at some places inside a flat square patch."""
    across = tl.gather(patch, at + 1, 0) - tl.gather(patch, at - 1, 0)
    return across, tl.gather(patch, at + SIDE, 0) - tl.gather(patch, at - SIDE, 0)
