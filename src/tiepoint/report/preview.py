"""Any image as bytes for a screen."""

import base64
import io
import math
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import PIL.Image

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.image import Image, ImageLike
from tiepoint.core.keypoints import Keypoints
from tiepoint.formats.image.opening import open_image
from tiepoint.formats.image.pixels import Pixels
from tiepoint.formats.image.source import ImageSource
from tiepoint.imaging.intensity import read_grey
from tiepoint.imaging.tones import Tones

_CLIPPED_PERCENT = 0.1
_SAMPLES = 250_000
_STRIP = 256  # rows
_QUALITY = 85
PLAIN = 128  # the grey that stands for no picture
Backdrop: TypeAlias = ImageLike | Features | Keypoints


@dataclass(frozen=True)
class Preview:
    """A picture in mode L, RGB or RGBA that stands for an image of `size`, which may be larger."""

    picture: PIL.Image.Image
    size: tuple[int, int]

    @classmethod
    def of(cls, source: ImageLike, longest: float, planes: np.ndarray | None = None) -> "Preview":
        """A preview with no side over `longest`. `planes` are as in `thinned`."""
        raster = open_image(source)
        shown = fitted(raster.size, longest)
        image, extent = thinned(raster, shown, planes)
        picture = resized(eight_bits(image, 0), extent, shown)  # on a black ground, alpha is premultiplied
        return cls(picture.convert("RGBA") if picture.mode == "RGBa" else picture, raster.size)

    def place(self, xy: np.ndarray) -> np.ndarray:
        """Pixels of the image as pixels of the picture."""
        return (xy + 0.5) * np.divide(self.picture.size, self.size) - 0.5


def fitted(size: tuple[float, float], longest: float) -> tuple[int, int]:
    """A size, shrunk if need be so that no side is over `longest`."""
    zoom = min(longest / max(size), 1)
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def resized(pixels: np.ndarray, extent: tuple[float, float], size: tuple[int, int]) -> PIL.Image.Image:
    """The part of (H, W, C) uint8 pixels up to a width and height, at `size`. Any alpha is premultiplied."""
    mode = {1: "L", 3: "RGB", 4: "RGBa"}[pixels.shape[2]]
    picture = PIL.Image.frombytes(mode, pixels.shape[1::-1], np.ascontiguousarray(pixels).data)
    return picture.resize(size, PIL.Image.Resampling.BICUBIC, (0, 0, *extent))


def data_address(picture: PIL.Image.Image) -> str:
    """A picture as a data: URL, which carries none of its file's metadata."""
    kind, stream = "webp" if picture.mode == "RGBA" else "jpeg", io.BytesIO()
    picture.save(stream, kind, quality=_QUALITY, method=0, icc_profile=None)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getbuffer()).decode()}"


def thinned(
    source: ImageLike, shown: tuple[int, int], planes: np.ndarray | None = None
) -> tuple[Image, tuple[float, float]]:
    """Enough of an image's pixels to show it at a size, and the width and height that it spans in them.

    A huge file is read in strips. Of a stack, some `planes` become bands: by default the first frame's.
    """
    raster = open_image(source)
    width, height = raster.size
    # An odd step keeps the middle pixel of each block, so nothing moves.
    step = max(int(min(width / shown[0], height / shown[1]) / 1.5) - 1, 0) | 1
    bands = [
        _every(step, raster.plane(k)) for k in (raster.frames()[0] if planes is None else planes).tolist()
    ]
    image = raster.interpret(bands[0])
    if len(bands) > 1 and image.pixels.ndim == 2:
        image = replace(image, pixels=np.dstack(bands))
    return image, (min(width / step, image.size[0]), min(height / step, image.size[1]))


def eight_bits(image: Image, ground: int) -> np.ndarray:
    """(H, W, C) grey or RGB; or RGBA if some pixels have no data, which take the grey `ground`.

    Other depths than 8 bits are stretched. An image that is not RGB, or that has a chosen band, appears as
    the grey in which features are found.
    """
    pixels = np.atleast_3d(image.pixels)
    colour = image.bands in (3, 4) and image.band is None
    if pixels.dtype == np.uint8 and pixels.shape[2] == (3 if colour else 1) and image.nodata is None:
        return pixels
    fills, low, high = ((), 0.0, 255.0) if pixels.dtype == np.uint8 else _stretch(image, colour)
    shown = np.empty((*pixels.shape[:2], 3 if colour else 1), np.uint8)
    missing = np.empty(pixels.shape[:2], bool)
    for top in range(0, len(pixels), _STRIP):
        rows = slice(top, top + _STRIP)
        grey = _grey(image, rows)
        values = pixels[rows, :, :3].astype(np.float32) if colour else grey[..., None]
        with np.errstate(over="ignore", invalid="ignore"):
            shown[rows] = ((values - low) * (255 / (high - low or 1)) + 0.5).clip(0, 255)
        missing[rows] = np.isnan(grey) | np.isin(grey, fills)
    if not missing.any():
        return shown
    shown[missing] = ground
    return np.dstack([np.broadcast_to(shown, (*missing.shape, 3)), ~missing * np.uint8(255)])


def _every(step: int, pixels: Pixels) -> np.ndarray:
    if step == 1:
        return pixels[:, :]
    tops, middle = range(0, pixels.shape[0], _STRIP * step), np.s_[step // 2 :: step]
    return np.concatenate([pixels[top : top + _STRIP * step, :][middle, middle].copy() for top in tops])


def _grey(image: Image, rows: slice) -> np.ndarray:
    read_grey(image, rows, grey := np.empty(image.pixels[rows].shape[:2], np.float32))
    return grey


def _stretch(image: Image, colour: bool) -> tuple[tuple[float, ...], float, float]:
    """Any fill values, and the values that become black and white."""
    step = math.isqrt(math.prod(image.size) // _SAMPLES) + 1
    sample = replace(image, pixels=image.pixels[::step, ::step])
    grey = _grey(sample, slice(None))
    if np.isnan(grey).all():
        return (), 0.0, 1.0
    tones = Tones.of(grey, float(np.nanmin(grey)), float(np.nanmax(grey)))
    known = ~(np.isnan(grey) | np.isin(grey, tones.fills))
    values = (sample.pixels[known][:, :3] if colour else grey[known]).astype(np.float64)
    low, high = np.percentile(values, (_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT)).clip(*tones.linear)
    return tones.fills, float(low), float(high)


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
