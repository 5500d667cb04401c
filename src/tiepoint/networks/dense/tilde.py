"""TILDE's regressor (Verdie, Yi, Fua and Lepetit, "TILDE: a temporally invariant learned detector", 2015)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tiepoint.networks.layers.hinges import HingeFilters

SIZE = 21
REACH = SIZE // 2 + 1  # one more for the gradients
_XYZ = (0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505)  # of linear sRGB


class TildeNetwork(nn.Module):
    """Hinged filters over colour and gradients. A keypoint should score 2, and other places at most 0."""

    reach = REACH

    def __init__(self) -> None:
        super().__init__()
        self.regressor = HingeFilters(6, SIZE)

    def inner(self, images: Tensor) -> Tensor:
        """The scores of the pixels of (N, 3, H, W) RGB that lie `REACH` from the edge, as (N, h, w)."""
        colours = luv(images.contiguous())
        light = colours[:, :1]
        dx, dy = light[..., 1:-1, 2:] - light[..., 1:-1, :-2], light[..., 2:, 1:-1] - light[..., :-2, 1:-1]
        return self.regressor(torch.cat([colours[..., 1:-1, 1:-1], dx, dy, (dx * dx + dy * dy).sqrt()], 1))

    def forward(self, images: Tensor) -> Tensor:
        """(N, 1, H, W) scores."""
        return self.inner(functional.pad(images, (REACH,) * 4, "replicate"))[:, None]


def luv(images: Tensor) -> Tensor:
    """CIE L*u*v* / 100 of (N, 3, H, W) sRGB from 0 to 1."""
    values, matrix = images.clamp_min(0), images.new_tensor(_XYZ)
    linear = torch.where(values > 0.04045, _power((values + 0.055) / 1.055, 2.4), values / 12.92) + 1e-8
    x, y, z = (matrix @ linear.flatten(2)).view_as(images).unbind(1)
    light = torch.where(y > (6 / 29) ** 3, 1.16 * _power(y, 1 / 3) - 0.16, y * (29 / 3) ** 3 / 100)
    white, total = matrix.sum(1), x + 15 * y + 3 * z
    neutral = white / (white[0] + 15 * white[1] + 3 * white[2])
    return torch.stack(
        [light, 52 * light * (x / total - neutral[0]), 117 * light * (y / total - neutral[1])], 1
    )


def _power(values: Tensor, exponent: float) -> Tensor:
    return (values.log() * exponent).exp()  # several times quicker than pow
