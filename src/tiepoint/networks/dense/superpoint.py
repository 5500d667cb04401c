"""SuperPoint's network: one encoder down to cells of 8×8 pixels, and a head for each task."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from tiepoint.networks.layers.base import LOCAL_REACH, local_contrast, rectified

CELL = 8


class SuperPointNetwork(nn.Module):
    """Turns (N, 1, H, W) intensities into keypoint probabilities and a descriptor for each cell.

    Args:
        widths, head, outputs: channels in the four blocks, in each head, and in a descriptor. The defaults
            are the paper's.
        norm: batch normalisation after every hidden layer.
        local: standardise the contrast of the input first.
    """

    stride: ClassVar[int] = CELL
    cell: ClassVar[int] = CELL

    def __init__(
        self,
        widths: Sequence[int] = (64, 64, 128, 128),
        head: int = 256,
        outputs: int = 256,
        norm: bool = False,
        local: bool = False,
    ) -> None:
        super().__init__()
        first, second, third, last = widths
        self.local, self.reach = local, 38 + local * LOCAL_REACH
        self.encoder = nn.Sequential(
            _block(1, first, norm, pool=True),
            _block(first, second, norm, pool=True),
            _block(second, third, norm, pool=True),
            _block(third, last, norm, pool=False),
        )
        self.detector, self.descriptor = (
            nn.Sequential(rectified(last, head, 3, padding=1, norm=norm), nn.Conv2d(head, channels, 1))
            for channels in (CELL**2 + 1, outputs)
        )

    def encode(self, images: Tensor) -> Tensor:
        """The encoder's maps, which both heads read."""
        return self.encoder(local_contrast(images) if self.local else images)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 1, H, W) probabilities, and (N, D, H / 8, W / 8) descriptors of length 1."""
        cells = self.encode(images)
        return probabilities(self.detector(cells)), functional.normalize(self.descriptor(cells).float())


def probabilities(logits: Tensor) -> Tensor:
    """(N, 1, H, W) probabilities from each cell's 65 logits: one a pixel, and the last for no keypoint."""
    return functional.pixel_shuffle(logits.float().softmax(1)[:, :-1], CELL)


def _block(inputs: int, outputs: int, norm: bool, *, pool: bool) -> nn.Sequential:
    """Two convolutions. Pooling commutes with ReLU, so it goes first and leaves less to do."""
    conv, *rest = rectified(outputs, outputs, 3, padding=1, norm=norm)
    return nn.Sequential(
        rectified(inputs, outputs, 3, padding=1, norm=norm),
        conv,
        nn.MaxPool2d(2) if pool else nn.Identity(),
        *rest,
    )
