"""The network of PN-Net and TFeat (Balntas, Riba, Ponsa and Mikolajczyk, 2016).

Its tensors are named as in the authors' checkpoints.
"""

from torch import Tensor, nn

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.layers.base import PatchNetwork


class TFeat(PatchNetwork):
    """A descriptor of 32 × 32 patches: 128 values from -1 to 1, not normalised."""

    def __init__(self, layout: PatchLayout) -> None:
        super().__init__(layout)
        self.features = nn.Sequential(
            nn.GroupNorm(1, 1, affine=False),
            nn.Conv2d(1, 32, 7),
            nn.Tanh(),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 6),
            nn.Tanh(),
        )
        self.descr = nn.Sequential(nn.Linear(64 * 8 * 8, 128), nn.Tanh())

    def embed(self, patches: Tensor) -> Tensor:
        return self.descr(self.features(patches).flatten(1))
