"""What marks are drawn on."""

from tiepoint.core.features import Features
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.images import as_image


def backdrop(source: ImageLike | Features) -> tuple[Image | None, tuple[int, int]]:
    """An image and its size. Features have only a size, or at least the extent of their keypoints."""
    if not isinstance(source, Features):
        image = as_image(source)
        return image, image.size
    width, height = source.size or source.keypoints.xy.max(axis=0, initial=0) + 2
    return None, (int(width), int(height))
