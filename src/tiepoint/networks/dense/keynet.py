"""Key.Net (Barroso-Laguna, Riba, Ponsa and Mikolajczyk, 2019): ten hand-made maps of derivatives and three
learned layers, at three sizes of the image, joined by one last filter.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tiepoint.core.errors import check_range

_WIDTH, _KERNEL, _LEVELS, _SHRINK = 8, 5, 3, 1.2
_LANES = 16  # outputs that a convolution needs to fill a vector register


class KeyNetNetwork(nn.Module):
    """(N, 1, H, W) intensities to scores of the same shape, before the paper's last ReLU.

    Args:
        gain: multiplies the image. Products of derivatives are otherwise too small to learn from quickly.
    """

    reach = 20  # pixels that a score sees

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__()
        check_range("gain", gain, 0, 1e6, above=True)
        self.gain = gain
        self.convs = nn.ModuleList(nn.Conv2d(n, _WIDTH, _KERNEL, bias=False) for n in (10, _WIDTH, _WIDTH))
        self.norms = nn.ModuleList(nn.BatchNorm2d(_WIDTH) for _ in self.convs)
        self.last = nn.Conv2d(_LEVELS * _WIDTH, 1, _KERNEL)

    def forward(self, images: Tensor) -> Tensor:
        """The sides must be at least 5 pixels long."""
        level = images.contiguous() * self.gain
        levels = [self._learned(derivatives(level))]
        for _ in range(1, _LEVELS):
            level = _shrunk(level)
            levels.append(
                functional.interpolate(self._learned(derivatives(level)), images.shape[2:], mode="bilinear")
            )
        return convolve(torch.cat(levels, 1), self.last.weight, self.last.bias)

    def ground(self) -> Tensor:
        """The score of flat ground, far from any edge."""
        values = self.last.weight.new_zeros(1, 10, 1, 1)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            taps, bias = _folded(conv, norm)
            values = functional.conv2d(values, taps.sum((2, 3), keepdim=True), bias).relu()
        taps = self.last.weight.sum((2, 3), keepdim=True)
        return functional.conv2d(values.repeat(1, _LEVELS, 1, 1), taps, self.last.bias).squeeze()

    def _learned(self, maps: Tensor) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            if self.training:
                maps = norm(convolve(maps, conv.get_parameter("weight"))).relu_()
            else:
                maps = convolve(maps, *_folded(conv, norm)).relu_()
        return maps


def derivatives(images: Tensor) -> Tensor:
    """(N, 10, H, W): first and second derivatives, and the products in Harris's and Hessian measures."""
    dx, dy = _sobel(images[:, 0])
    (dxx, dxy), dyy = _sobel(dx), _sobel(dy)[1]
    maps = dx, dy, dx * dx, dy * dy, dx * dy, dxy, dxy * dxy, dxx, dyy, dxx * dyy
    return torch.stack(maps, 1).contiguous(memory_format=torch.channels_last)


def convolve(maps: Tensor, taps: Tensor, bias: Tensor | None = None) -> Tensor:
    """A convolution that keeps the size, for few outputs.

    Eight outputs, or one, would leave most of each vector register idle. So several neighbouring pixels are
    computed as the channels of one, by shifted copies of the filters. With channels last, that is the same
    memory.
    """
    run, width = _LANES // len(taps), maps.shape[3]
    shifted = torch.cat([functional.pad(taps, (shift, run - 1 - shift)) for shift in range(run)])
    if width % run:
        maps = functional.pad(maps, (0, -width % run))
    runs = functional.conv2d(
        maps, shifted, None if bias is None else bias.repeat(run), (1, run), _KERNEL // 2
    )
    rows = runs.permute(0, 2, 3, 1).reshape(len(maps), maps.shape[2], -1, len(taps))
    return rows[:, :, :width].permute(0, 3, 1, 2)


def _folded(conv: nn.Module, norm: nn.Module) -> tuple[Tensor, Tensor]:
    assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
    assert norm.running_var is not None and norm.running_mean is not None
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return conv.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain


def _sobel(maps: Tensor) -> tuple[Tensor, Tensor]:
    padded = functional.pad(maps, (1, 1, 1, 1), "replicate") / 8
    across, down = padded[..., 2:] - padded[..., :-2], padded[:, 2:] - padded[:, :-2]
    return (
        (across[:, :-2] + across[:, 2:]).add(across[:, 1:-1], alpha=2),
        (down[..., :-2] + down[..., 2:]).add(down[..., 1:-1], alpha=2),
    )


def _shrunk(images: Tensor) -> Tensor:
    """The next level of the pyramid, after a binomial blur of five taps."""
    sums = functional.pad(images, (2, 2, 2, 2), "reflect")
    for _ in range(4):
        sums = sums[..., 1:] + sums[..., :-1]
        sums = sums[:, :, 1:] + sums[:, :, :-1]
    height, width = images.shape[2:]
    # The published network rounds its two sides in these two ways, which differ at multiples of 6.
    return functional.interpolate(sums / 256, (int(height / _SHRINK), int(width // _SHRINK)), mode="bilinear")
