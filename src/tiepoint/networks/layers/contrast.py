"""Local contrast normalisation, which spares a small network from learning to ignore the light."""

import torch
from torch import Tensor
from torch.nn import functional

LOCAL_REACH = 24  # pixels
_BLOCK, _BLOCKS = 8, 5
_NOISE = 0.02  # deviations below this are not amplified further


def local_contrast(images: Tensor) -> Tensor:
    """(N, 1, H, W) images, with sides in multiples of 8, standardised over windows of about 40 pixels."""
    with torch.autocast(images.device.type, enabled=False):
        blocks = functional.avg_pool2d(torch.cat([images, images**2], 1).contiguous(), _BLOCK)
        mean, square = functional.avg_pool2d(blocks, _BLOCKS, 1, _BLOCKS // 2, count_include_pad=False).split(
            1, 1
        )
        deviation = ((square - mean**2).clamp(min=0) + _NOISE**2).sqrt()
        mean, deviation = (
            functional.interpolate(part, scale_factor=_BLOCK, mode="bilinear") for part in (mean, deviation)
        )
        return (images - mean) / deviation
