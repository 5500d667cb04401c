"""Images on their way to the device."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import torch

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.image.opening import as_image
from tiepoint.imaging.intensity import intensity
from tiepoint.imaging.scale_space import check_size

_BYTES = torch.uint8, torch.bool
_PINNED_BYTES = 1 << 26  # PyTorch never gives pinned memory back, so larger images go without


@dataclass(frozen=True)
class DeviceImage:
    """An image as tensors, on any device. Making one takes no GPU time, so decoding threads can.

    Attributes:
        pixels: (H, W, C) of any real type, as grey or RGB with or without alpha; or (H, W) float32 that
            is already intensity.
        valid: with intensity, (H, W) bool if some pixels hold no data.
        mask: (H, W) bool, if keypoints may not lie everywhere.
    """

    pixels: torch.Tensor
    orientation: int = 1
    valid: torch.Tensor | None = None
    mask: torch.Tensor | None = None

    @classmethod
    def of(cls, image: ImageLike | torch.Tensor, device: torch.device) -> "DeviceImage":
        """A tensor on a card stays there. Deep and many-banded files become intensity as they are read."""
        if isinstance(image, torch.Tensor):
            if image.is_complex():
                raise TiepointError(f"an image must be an array of real numbers, not {image.dtype}")
            _check_shape(image.shape)
            image = image.detach() if image.requires_grad else image
            picture = cls(image if image.ndim == 3 else image.unsqueeze(2))
            there = image.device.type == device.type and _is_grey_or_rgb(picture.pixels)
            return picture if there else picture.through_host(device)
        image = as_image(image)
        check_size(*image.size)
        pixels = np.atleast_3d(image.pixels)
        plain = image.bands in (1, 3) and image.band is None and image.nodata is None
        if plain and pixels.dtype == np.uint8:
            return cls(_staged(pixels, torch.uint8, device), image.orientation)
        grey, valid = intensity(image)
        known = None if valid is None else torch.from_numpy(valid)
        return cls(_staged(grey, torch.float32, device), image.orientation, known)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def kind(self) -> torch.dtype:
        """The type in which kernels read the pixels."""
        return torch.uint8 if self.pixels.dtype in _BYTES else torch.float32

    @property
    def form(self) -> tuple:
        """The shape and type that the images of a batch share."""
        return self.pixels.shape, self.kind, self.valid is None, self.mask is None

    def masked(self, region: np.ndarray) -> "DeviceImage":
        """This image, with keypoints only where an (H, W) bool array allows them."""
        return replace(self, mask=torch.from_numpy(np.array(region, order="C")))

    def through_host(self, device: torch.device) -> "DeviceImage":
        """A tensor's picture, as if it had been given as an array."""
        whole = self.pixels.element_size() == 1 and not self.pixels.is_floating_point()
        pixels = self.pixels if whole else self.pixels.float()
        return replace(DeviceImage.of(pixels.numpy(force=True), device), mask=self.mask)


def _is_grey_or_rgb(pixels: torch.Tensor) -> bool:
    """With or without alpha, which is told from a further band as in an array, by a sample of its values."""
    if pixels.shape[2] not in (2, 4):
        return pixels.shape[2] < 4
    step = max(min(pixels.shape[:2]) // 64, 1)
    sample = pixels[::step, ::step]
    return Image((sample if sample.dtype in _BYTES else sample.float()).numpy(force=True)).alpha


@functools.lru_cache(16)
def _check_shape(shape: tuple[int, ...]) -> None:
    check_size(*Image(np.broadcast_to(np.uint8(0), shape)).size)


def _staged(pixels: np.ndarray, kind: torch.dtype, device: torch.device) -> torch.Tensor:
    pinned = device.type == "cuda" and pixels.nbytes <= _PINNED_BYTES
    tensor = torch.empty(pixels.shape, dtype=kind, device="cpu", pin_memory=pinned)
    tensor.numpy()[...] = pixels
    return tensor
