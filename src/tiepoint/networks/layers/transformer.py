"""The spatial transformer (Jaderberg, Simonyan, Zisserman and Kavukcuoglu, 2015), on pyramids.

It is the patch sampler's twin in PyTorch: it reads the same levels in the same way, on any device, and is
differentiable in the points. Training therefore sees just the patches that use will, and a network that
predicts a frame learns from what a descriptor makes of the patch in that frame. Unlike the sampler, it
does not average along the long axis of an elongated frame.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tiepoint.imaging.intensity import DARKEST
from tiepoint.imaging.pyramid import ALIGNMENT, UNITS, Pyramid

_INSIDE = 1e-3  # stopping this short of a level's edge keeps all four neighbours in it

Levels = tuple[np.ndarray, np.ndarray]


def levels_of(pyramid: Pyramid) -> Levels:
    """A pyramid's pixels, each stored once, and its table."""
    return pyramid.words.astype(np.int16), pyramid.table


class Atlas:
    """The pyramids of many images in one tensor."""

    def __init__(self, images: Sequence[Levels], device: torch.device) -> None:
        starts = np.cumsum([0, *(len(pixels) for pixels, _ in images)])
        tables = np.full((len(images), max(len(table) for _, table in images), 6), np.inf)
        self._pixels = torch.empty(starts[-1], dtype=torch.int16, device=device)
        for index, (pixels, table) in enumerate(images):
            self._pixels[starts[index] : starts[index + 1]] = torch.from_numpy(pixels)
            tables[index, : len(table)] = table
            tables[index, :, 5] = tables[index, :, 5] * ALIGNMENT + starts[index]
        self._tables = torch.from_numpy(tables).to(device)

    def sample(self, images: Tensor, x: Tensor, y: Tensor, blur: Tensor) -> Tensor:
        """(N, G, P) intensities.

        Args:
            images: (N,) which image each patch comes from.
            x, y: (N, G, P) the points of G grids, in pixels.
            blur: (N, G) what each grid should have, in pixels.
        """
        level = (blur[:, :, None] >= self._tables[images, None, 1:, 0]).sum(2)
        rows = self._tables[images[:, None], level, None]
        scale, right, bottom = rows[..., 1:4].float().unbind(-1)
        stride, start = rows[..., 4:].long().unbind(-1)
        x = (x * scale).clamp_min(0).minimum(right - _INSIDE)
        y = (y * scale).clamp_min(0).minimum(bottom - _INSIDE)
        across, down = x.frac(), y.frac()
        upper = torch.addcmul(x.long() + start, y.long(), stride)

        def blend(at: Tensor) -> Tensor:
            return torch.lerp(self._pixels[at].float(), self._pixels[1:][at].float(), across)

        return torch.lerp(blend(upper), blend(upper + stride), down) / UNITS + DARKEST
