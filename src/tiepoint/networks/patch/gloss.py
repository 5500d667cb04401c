"""The networks of the global loss (Kumar, Carneiro and Reid, 2016): DeepCompare's, batch-normalised.

The central-surround SNet is `deepcompare.two_stream` with `norm`.
"""

from torch import Tensor, nn
from torch.nn import functional

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.layers.base import PatchNetwork, channels_last, rectified, standardise
from tiepoint.networks.patch.deepcompare import TwoChannel, decision, trunk


class TNet(PatchNetwork):
    """A descriptor of 64 × 64 patches: a unit vector of 256."""

    def __init__(self, layout: PatchLayout) -> None:
        super().__init__(layout)
        self.body = nn.Sequential(
            trunk(1, norm=True),
            rectified(256, 256, 1, norm=True),
            nn.Conv2d(256, 256, 1),
            nn.BatchNorm2d(256),
        )

    def embed(self, patches: Tensor) -> Tensor:
        return functional.normalize(self.body(channels_last(standardise(patches))).flatten(1).float())


def snet(layout: PatchLayout) -> TwoChannel:
    """A pair of 64 × 64 patches to a score."""
    return TwoChannel(layout, [trunk(2, norm=True)], decision(256, 256, norm=True))
