"""What marks are drawn on."""

from typing import TypeAlias

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.image import Image, ImageLike
from tiepoint.core.keypoints import Keypoints
from tiepoint.formats.image.opening import open_image
from tiepoint.formats.image.source import ImageSource

PLAIN = 128  # the grey that stands for no picture
Backdrop: TypeAlias = ImageLike | Features | Keypoints


def backdrop(source: Backdrop) -> ImageSource:
    """An image. Features have only a size, or at least the extent of their keypoints, and so are plain."""
    if not isinstance(source, (Features, Keypoints)):
        return open_image(source)
    size, keypoints = (source.size, source.keypoints) if isinstance(source, Features) else (None, source)
    width, height = size or keypoints.xy.max(axis=0, initial=0) + 2
    return open_image(Image(np.broadcast_to(np.uint8(PLAIN), (int(height), int(width)))))


def check_inside(xy: np.ndarray, size: tuple[int, int], name: str) -> None:
    """Refuses an image that is too small to be the one in which tie points were found."""
    if (xy > np.multiply(size, 1.02)).any():
        raise TiepointError(f"the tie points lie outside {name!r}; is it the image that was matched?")
