"""An image or a stack as a source for resampling, with all that its copy must carry over."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tiepoint.core.errors import TiepointError, check_count
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.access import PathLike, reading
from tiepoint.formats.images import as_image
from tiepoint.formats.windows import Pixels

if TYPE_CHECKING:
    from tiepoint.formats.camera_tags import CameraTags

HUGE = 32_000_000  # pixels; a larger image is read, matched and written in pieces
# Resolution, GeoTIFF's six and the RPC model: they describe the grid, so they come from the reference.
GRID_TAGS = (282, 283, 296, 33550, 33922, 34264, 34735, 34736, 34737, 50844)
GEO_TAGS = GRID_TAGS[3:]
# ImageJ's and OME's words for the size of a pixel.
UNITS = ("unit", "PhysicalSizeX", "PhysicalSizeXUnit", "PhysicalSizeY", "PhysicalSizeYUnit")

Tags: TypeAlias = Mapping[int, tuple[int, int, Any]]  # by code: the TIFF type, the count and the value


@dataclass(frozen=True, eq=False)
class Raster:
    """Planes of one shape and type, each read when it is asked for.

    Attributes:
        plane: the (H, W) or (H, W, C) pixels of a plane, by its number.
        shape, dtype: of a plane.
        axes, lengths: of a stack, such as "TC" and (40, 2). The last axis counts fastest.
        like: a single pixel, which says what the channels mean and names the file.
        tags, style: the TIFF tags, and further arguments of tifffile's writer, that a copy keeps.
        channel: the one of a stack's channels in which features are found.
        camera: the EXIF that is written with it.
    """

    plane: Callable[[int], Pixels]
    shape: tuple[int, ...]
    dtype: np.dtype
    like: Image
    axes: str = ""
    lengths: tuple[int, ...] = ()
    tags: Tags = field(default_factory=dict)
    style: Mapping[str, Any] = field(default_factory=dict)
    channel: int | None = None
    camera: "CameraTags | None" = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.shape[1], self.shape[0]

    @property
    def count(self) -> int:
        """How many planes there are."""
        return math.prod(self.lengths)

    @property
    def labels(self) -> bool:
        """The values are indices into a palette, and so cannot be averaged. ImageJ's are intensities."""
        return "colormap" in self.style and not self.style.get("imagej")

    def frames(self, *, alone: bool = False) -> np.ndarray:
        """The planes' numbers, in a row for each frame: the planes that move as one.

        Frames follow time, or else depth. Channels move apart only in a stack that has no other axis and
        is `alone`, with no reference.
        """
        numbers, others = np.arange(self.count).reshape(self.lengths), self.axes.replace("C", "")
        if not (axis := "T" if "T" in others else others[:1] or self.axes * alone):
            return numbers.reshape(1, -1)
        numbers = np.moveaxis(numbers, self.axes.index(axis), 0)
        return numbers.reshape(len(numbers), -1)

    def with_choices(self, band: int | None, nodata: float | None) -> "Raster":
        """With the band or channel in which to find features, if there are several, and a no-data value."""
        from tiepoint.formats.tiffs import NODATA_TAG

        result = self
        if nodata is not None:
            like = replace(self.like, nodata=nodata)
            result = replace(self, like=like, tags={**self.tags, NODATA_TAG: (2, 0, f"{nodata:.17g}")})
        if band is None:
            return result
        check_count("band", band, 0)
        if "C" not in self.axes:
            return replace(result, like=replace(result.like, band=band)) if self.like.bands > 1 else result
        if band >= (count := self.lengths[self.axes.index("C")]):
            raise TiepointError(f"there is no channel {band}: they count from 0 to {count - 1}")
        return replace(result, channel=band)

    def matched(self, numbers: np.ndarray) -> np.ndarray:
        """Those of a frame's planes in which features are found."""
        if self.channel is None:
            return numbers
        chosen = np.unravel_index(numbers, self.lengths)[self.axes.index("C")] == self.channel
        return numbers[chosen] if chosen.any() else numbers

    def image(self, pixels: np.ndarray) -> Image:
        """A window of a plane, as an image to find features in."""
        if self.labels:
            colours = self.style["colormap"].T[pixels].astype(np.float32)
            return Image(np.where((pixels == self.like.nodata)[..., None], np.float32("nan"), colours))
        return replace(self.like, pixels=pixels)

    def array(self) -> np.ndarray:
        """All the pixels, with a stack's axes first."""
        if not self.lengths:
            return self.plane(0)[:, :]
        pixels = np.empty((self.count, *self.shape), self.dtype)
        for number in range(self.count):
            pixels[number] = self.plane(number)[:, :]
        return pixels.reshape(self.lengths + self.shape)


def open_raster(source: "ImageLike | Raster") -> Raster:
    """A path, an array or an `Image` as a raster. A TIFF is opened, and not yet read."""
    from tiepoint.formats.tiffs import tiff_description

    if isinstance(source, Raster):
        return source
    if isinstance(source, (str, os.PathLike)) and is_tiff(source):
        from tiepoint.formats.tiff_rasters import open_tiff

        with reading(source, "image"):
            if raster := open_tiff(source):
                return raster
    image = as_image(source)
    pixels = image.pixels
    like = replace(image, pixels=pixels[:1, :1].copy())
    return Raster(lambda _: pixels, pixels.shape, pixels.dtype, like, "", (), *tiff_description(image))


def is_tiff(path: PathLike) -> bool:
    """By the file's first bytes."""
    with reading(path, "image") as file:
        return file.peek(2)[:2] in (b"II", b"MM")


def is_huge_tiff(source: object) -> bool:
    """Whether it is the path of a TIFF that is better read in windows."""
    if not (isinstance(source, (str, os.PathLike)) and is_tiff(source)):
        return False
    with reading(source, "image") as file:
        import tifffile

        with tifffile.TiffFile(file) as tiff:
            return bool(tiff.pages) and tiff.pages.first.imagewidth * tiff.pages.first.imagelength > HUGE


def is_georeferenced(tags: Tags) -> bool:
    """Whether TIFF tags place an image on the Earth."""
    return any(code in tags for code in GEO_TAGS)
