"""Images on their way to the device."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.images import as_image
from tiepoint.imaging.scale_space import check_size

_PINNED_BYTES = 1 << 26  # PyTorch never gives pinned memory back, so larger images go without


@dataclass(frozen=True)
class Picture:
    """An image and its mask as tensors, on any device. Making one needs no GPU, so decoding threads can.

    Attributes:
        pixels: (H, W, C), of any real type.
        mask: (H, W) bool, or `None`.
    """

    pixels: torch.Tensor
    orientation: int = 1
    mask: torch.Tensor | None = None

    @classmethod
    def of(cls, image: ImageLike | torch.Tensor, device: torch.device) -> "Picture":
        """A tensor is taken as it is. Anything else is read into memory that `device` can copy from."""
        if isinstance(image, torch.Tensor):
            if image.is_complex():
                raise TiepointError(f"an image must be an array of real numbers, not {image.dtype}")
            check_size(*Image(np.broadcast_to(np.uint8(0), image.shape)).size)
            return cls(torch.atleast_3d(image.detach()))
        image = as_image(image)
        check_size(*image.size)
        return cls(_staged(np.atleast_3d(image.pixels), device), image.orientation)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def form(self) -> tuple[torch.Size, torch.dtype, bool]:
        """What the pictures of a batch share: their shape, the type that kernels read, and having a mask."""
        kind = torch.uint8 if self.pixels.dtype in (torch.uint8, torch.bool) else torch.float32
        return self.pixels.shape, kind, self.mask is not None

    def masked(self, region: np.ndarray) -> "Picture":
        """With keypoints only where an (H, W) bool array allows them."""
        return replace(self, mask=torch.from_numpy(np.array(region, order="C")))


def _staged(pixels: np.ndarray, device: torch.device) -> torch.Tensor:
    kind = torch.uint8 if pixels.dtype in (np.uint8, bool) else torch.float32
    pinned = device.type == "cuda" and pixels.size * kind.itemsize <= _PINNED_BYTES
    tensor = torch.empty(pixels.shape, dtype=kind, device="cpu", pin_memory=pinned)
    with np.errstate(over="ignore"):
        tensor.numpy()[...] = pixels
    return tensor
