"""MatchNet (Han, Leung, Jia, Sukthankar and Berg, 2015): a tower for each patch, and a learned metric.

The paper's two-way softmax is kept as one logit, and patches are standardised, not scaled by constants.
"""

import torch
from torch import Tensor, nn

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.layers.base import PairNetwork, channels_last, rectified, standardise


class MatchNet(PairNetwork):
    """Pairs of 64 × 64 patches, through a bottleneck of 128 and a metric 512 wide."""

    def __init__(self, layout: PatchLayout) -> None:
        super().__init__(layout)
        pool = nn.MaxPool2d(3, 2, ceil_mode=True)
        self.tower = nn.Sequential(
            *(rectified(1, 24, 7, padding=3), pool),
            *(rectified(24, 64, 5, padding=2), pool),
            *(rectified(64, 96, 3, padding=1), rectified(96, 96, 3, padding=1)),
            *(rectified(96, 64, 3, padding=1), pool),
            *(nn.Flatten(), nn.Linear(64 * 8 * 8, 128), nn.ReLU()),
        )
        self.metric = nn.Sequential(
            nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)
        )

    def embed(self, patches: Tensor) -> Tensor:
        return self.tower(channels_last(standardise(patches)))

    def compare(self, a: Tensor, b: Tensor) -> Tensor:
        """(N, 1) log odds of a match."""
        return self.metric(torch.cat([a, b], 1))
