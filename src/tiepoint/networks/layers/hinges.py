"""Generalised hinging hyperplanes (Wang and Sun, 2005): any continuous piecewise-linear function is a signed
sum of maxima of linear ones. TILDE and LIFT apply one at every pixel, and Yi's network as an activation.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

PLANES = 16
_BLOCK = 128  # pixels; the spectra of one block stay in the processor's cache
_FILTER_GAIN, _BIAS_GAIN = 128.0, 16.0  # so that the parameters have the size of other networks'


def hinge(planes: Tensor) -> Tensor:
    """The activation, from (N, 16, ...) to (N, ...): two maxima of four planes, less two others."""
    maxima = planes.unflatten(1, (2, 2, 4)).amax(3).sum(2)
    return maxima[:, 0] - maxima[:, 1]


class HingeFilters(nn.Module):
    """`hinge` of sixteen filters of `size` × `size`, which fade towards their rim and sum to 0.

    Flat ground of any value scores 0. Large images are filtered in the frequency domain, where the cost does
    not grow with the size of a filter.
    """

    window: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.weight = nn.Parameter(torch.randn(PLANES, channels, size, size) * 0.1 / _FILTER_GAIN)
        self.bias = nn.Parameter(torch.zeros(PLANES))
        taps = torch.exp(-0.5 * torch.linspace(-2.5, 2.5, size) ** 2)
        self.register_buffer("window", torch.outer(taps, taps), persistent=False)

    def filters(self) -> tuple[Tensor, Tensor]:
        """The filters' taps and biases."""
        level = (self.weight * self.window).sum((2, 3), keepdim=True) / self.window.sum()
        return (self.weight - level) * self.window * _FILTER_GAIN, self.bias * _BIAS_GAIN

    def forward(self, maps: Tensor) -> Tensor:
        """(N, H - size + 1, W - size + 1) scores from (N, C, H, W) maps."""
        (taps, bias), lost = self.filters(), self.size - 1
        height, width = (length - lost for length in maps.shape[2:])
        if height * width < self.size**2:
            return hinge(functional.conv2d(maps, taps, bias)) - hinge(bias[None])
        block = [min(length + -length % 32, _BLOCK) for length in maps.shape[2:]]
        spectra = torch.fft.rfft2(taps, block).conj().resolve_conj().transpose(0, 1).contiguous()

        def scores(top: int, left: int) -> Tensor:
            part = maps[:, :, top : top + block[0], left : left + block[1]]
            channels = torch.fft.rfft2(part.contiguous(), block)[:, :, None].unbind(1)
            products = channels[0] * spectra[0]
            for channel, spectrum in zip(channels[1:], spectra[1:], strict=True):
                products = products.addcmul(channel, spectrum)
            planes = torch.fft.irfft2(products, block)[:, :, : part.shape[2] - lost, : part.shape[3] - lost]
            return hinge(planes + bias[:, None, None])

        tops, lefts = range(0, height, block[0] - lost), range(0, width, block[1] - lost)
        rows = [torch.cat([scores(top, left) for left in lefts], 2) for top in tops]
        return torch.cat(rows, 1) - hinge(bias[None])
