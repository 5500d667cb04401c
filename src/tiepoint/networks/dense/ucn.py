"""The Universal Correspondence Network: a descriptor for every cell of 4×4 pixels."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from tiepoint.networks.layers.base import LOCAL_REACH, channels_last, local_contrast, rectified

CELL = 4
_SPACING = 2.5  # cells between the transformer's taps, before it moves them
_MOST_LOG_SCALE = 0.4


class ConvolutionalTransformer(nn.Module):
    """A 3×3 convolution whose taps rotate and spread at each position, as the features there suggest."""

    def __init__(self, inputs: int, sampled: int, outputs: int) -> None:
        super().__init__()
        self.pose = nn.Conv2d(inputs, 2, 3, padding=2, dilation=2)
        self.narrow = nn.Conv2d(inputs, sampled, 1)
        self.mix = rectified(inputs + 8 * sampled, outputs, 1, norm=True)
        nn.init.zeros_(self.pose.weight)

    def forward(self, maps: Tensor) -> Tensor:
        count, _, height, width = maps.shape
        angle, log_scale = self.pose(maps).float().unbind(1)
        axis = torch.polar(_SPACING * (_MOST_LOG_SCALE * log_scale.tanh()).exp(), angle)
        taps = axis.new_tensor([-1 - 1j, -1j, 1 - 1j, -1, 1, -1 + 1j, 1j, 1 + 1j])
        x, y = (
            torch.arange(0.5, length, dtype=angle.dtype, device=maps.device) for length in (width, height)
        )
        places = torch.view_as_real((x + 1j * y[:, None])[..., None] + axis[..., None] * taps)
        grid = places * places.new_tensor([2 / width, 2 / height]) - 1
        around = functional.grid_sample(
            self.narrow(maps).float().contiguous(), grid.flatten(2, 3), align_corners=False
        )
        around = around.to(maps.dtype).permute(0, 2, 3, 1).reshape(count, height, width, -1)
        return self.mix(torch.cat([maps, around.permute(0, 3, 1, 2)], 1))


class UcnNetwork(nn.Module):
    """Turns (N, 1, H, W) intensities, sides in multiples of 8, into (N, D, H / 4, W / 4) unit vectors."""

    stride: ClassVar[int] = 8
    cell: ClassVar[int] = CELL
    reach: ClassVar[int] = LOCAL_REACH + 48

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        first, second, third, last = widths
        self.layers = nn.Sequential(
            rectified(1, first, 4, 2, 1, norm=True),
            rectified(first, second, 3, padding=1, norm=True),
            rectified(second, third, 4, 2, 1, norm=True),
            rectified(third, third, 3, padding=1, norm=True),
            rectified(third, third, 3, padding=1, norm=True),
            ConvolutionalTransformer(third, third // 4, last),
            nn.Conv2d(last, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs, affine=False),  # or hard negatives would first drive all vectors together
        )

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.layers(channels_last(local_contrast(images))).float())
