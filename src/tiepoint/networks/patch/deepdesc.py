"""DeepDesc (Simo-Serra, Trulls, Ferraz, Kokkinos, Fua and Moreno-Noguer, 2015).

The paper connects its layers sparsely; here they are dense, which is faster on today's processors.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.layers.base import PatchNetwork, channels_last, standardise


class DeepDesc(PatchNetwork):
    """A descriptor of 64 × 64 patches: 128 values, by three stages of convolution, tanh and L2 pooling."""

    window: Tensor

    def __init__(self, layout: PatchLayout) -> None:
        super().__init__(layout)
        self.convs = nn.ModuleList([nn.Conv2d(1, 32, 7), nn.Conv2d(32, 64, 6), nn.Conv2d(64, 128, 5)])
        taps = torch.tensor([1.0, 4, 6, 4, 1]) / 16
        self.register_buffer("window", torch.outer(taps, taps)[None, None], persistent=False)

    def embed(self, patches: Tensor) -> Tensor:
        maps = channels_last(standardise(patches))
        for conv, pool in zip(self.convs, (2, 3, 4), strict=True):
            maps = (functional.avg_pool2d(conv(maps).tanh().square(), pool) + 1e-6).sqrt()
            if maps.shape[2] > 1:  # subtractive normalisation
                mean = functional.pad(maps.mean(1, keepdim=True), (2, 2, 2, 2), "replicate")
                maps = maps - functional.conv2d(mean, self.window)
        return maps.flatten(1)
