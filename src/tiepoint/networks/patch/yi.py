"""Learned orientation (Yi, Verdie, Fua and Lepetit, 2016)."""

from torch import Tensor, nn

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.layers.base import PatchNetwork, channels_last, rectified, standardise
from tiepoint.networks.layers.hinges import PLANES, hinge


class YiOrientation(PatchNetwork):
    """An orientation network, from 28 × 28 patches to a direction."""

    def __init__(self, layout: PatchLayout) -> None:
        super().__init__(layout)
        pool = nn.MaxPool2d(2)
        self.body = nn.Sequential(
            *(rectified(1, 10, 5), pool, rectified(10, 20, 5), pool, rectified(20, 50, 3), pool),
            *(nn.Flatten(), _Hinges(50, 100), _Hinges(100, 2)),
        )

    def embed(self, patches: Tensor) -> Tensor:
        """(N, 2): cosine and sine, at any length."""
        return self.body(channels_last(standardise(patches)))


class _Hinges(nn.Linear):
    """Generalised hinging hyperplanes: each output adds and subtracts in turn four maxima of four planes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs * PLANES)

    def forward(self, input: Tensor) -> Tensor:
        return hinge(super().forward(input).view(-1, PLANES)).view(len(input), -1)
