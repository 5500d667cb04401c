"""DeepCompare (Zagoruyko and Komodakis, 2015): four ways to score a pair of patches."""

import torch
from torch import Tensor, nn

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.layers.base import PairNetwork, channels_last, rectified, standardise


def trunk(inputs: int, *, norm: bool = False) -> nn.Sequential:
    """The convolutional trunk, from 64 × 64 to 1 × 1 × 256."""
    return nn.Sequential(
        *(rectified(inputs, 96, 7, 3, norm=norm), nn.MaxPool2d(2)),
        *(rectified(96, 192, 5, norm=norm), nn.MaxPool2d(2)),
        rectified(192, 256, 3, norm=norm),
    )


def decision(inputs: int, hidden: int, *, norm: bool = False) -> nn.Sequential:
    """Any maps to one score."""
    between = [nn.BatchNorm1d(hidden)] if norm else []
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, hidden), *between, nn.ReLU(), nn.Linear(hidden, 1))


class Siamese(PairNetwork):
    """One trunk describes each patch; two dense layers compare them."""

    def __init__(self, layout: PatchLayout) -> None:
        super().__init__(layout)
        self.trunk, self.decision = trunk(1), decision(512, 512)

    def embed(self, patches: Tensor) -> Tensor:
        return self.trunk(channels_last(standardise(patches))).flatten(1)

    def compare(self, a: Tensor, b: Tensor) -> Tensor:
        return self.decision(torch.cat([a, b], 1))


class TwoChannel(PairNetwork):
    """The pair enters as two channels of one picture. Each radius of the layout has a stream of its own."""

    def __init__(self, layout: PatchLayout, streams: list[nn.Module], top: nn.Module) -> None:
        super().__init__(layout)
        self.streams, self.decision = nn.ModuleList(streams), top

    def embed(self, patches: Tensor) -> Tensor:
        """The standardised patches: nothing else can be done for one alone."""
        return standardise(patches)

    def compare(self, a: Tensor, b: Tensor) -> Tensor:
        maps = [
            stream(channels_last(torch.stack([a[:, k], b[:, k]], 1))) for k, stream in enumerate(self.streams)
        ]
        return self.decision(torch.cat(maps, 1))


def two_channel(layout: PatchLayout) -> TwoChannel:
    """The paper's "2ch"."""
    return TwoChannel(layout, [trunk(2)], decision(256, 256))


def two_channel_deep(layout: PatchLayout) -> TwoChannel:
    """The paper's "2ch-deep"."""
    stream = nn.Sequential(
        *(rectified(2, 96, 4, 3), rectified(96, 96, 3), rectified(96, 96, 3), rectified(96, 96, 3)),
        nn.MaxPool2d(2),
        *(rectified(96, 192, 3), rectified(192, 192, 3), rectified(192, 192, 3)),
    )
    return TwoChannel(layout, [stream], decision(192, 768))


def two_stream(layout: PatchLayout, norm: bool = False) -> TwoChannel:
    """The paper's "2ch-2stream": the centre and the whole patch, both at 32 × 32."""
    streams: list[nn.Module] = [
        nn.Sequential(
            *(rectified(2, 96, 5, norm=norm), nn.MaxPool2d(2)),
            *(rectified(96, 96, 3, norm=norm), nn.MaxPool2d(2)),
            *(rectified(96, 192, 3, norm=norm), rectified(192, 192, 3, norm=norm)),
        )
        for _ in layout.radii
    ]
    return TwoChannel(layout, streams, decision(len(streams) * 192 * 2 * 2, 768, norm=norm))
