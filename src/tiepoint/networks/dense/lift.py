"""LIFT (Yi, Trulls, Lepetit and Fua, "LIFT: learned invariant feature transform", 2016): TILDE's regressor,
Yi's orientation and DeepDesc, joined by a soft argmax and spatial transformers, which let gradients through.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.layers.base import fast_precision
from tiepoint.networks.layers.hinges import HingeFilters
from tiepoint.networks.patch.deepdesc import DeepDesc
from tiepoint.networks.patch.yi import YiOrientation

SIZE = 25
REACH = SIZE // 2
SIGMA = 1.6  # of a keypoint, in the pixels that the detector sees
_SHARPNESS = 10.0


class _HalfDeepDesc(DeepDesc):
    """DeepDesc, in bfloat16 wherever that is faster: it is nearly all of LIFT's work."""

    def forward(self, patches: Tensor) -> Tensor:
        with fast_precision(patches.device):
            return self.embed(patches).float()


class LiftNetwork(nn.Module):
    """The three parts. A call turns (N, 1, H, W) intensities into the detector's scores, in that shape."""

    reach, sigma = REACH, SIGMA

    def __init__(self) -> None:
        super().__init__()
        self.detector = HingeFilters(1, SIZE)
        self.orientation = YiOrientation(PatchLayout(28, (7.0,)))
        self.descriptor = _HalfDeepDesc(PatchLayout(64))

    def forward(self, images: Tensor) -> Tensor:
        """A keypoint of the scale `SIGMA` should score 2, and other places at most 0."""
        return self.detector(functional.pad(images, (REACH,) * 4, "replicate"))[:, None]


def soft_argmax(scores: Tensor, sharpness: float = _SHARPNESS) -> Tensor:
    """(..., 2): the centre of mass of the softmax of (..., S, S) maps, as x and y from their middle."""
    side = scores.shape[-1]
    shares = (scores * sharpness).flatten(-2).softmax(-1).view_as(scores)
    return torch.stack([shares.sum(-2), shares.sum(-1)], -2) @ (
        torch.arange(side, device=scores.device) - (side - 1) / 2
    )
