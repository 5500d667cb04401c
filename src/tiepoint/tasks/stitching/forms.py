"""The form of a TIFF tile, which its mosaic takes over: a stack's axes, calibration and place on the Earth.

The planes of a stack are stitched as the bands of one image, so that they share their seams.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.images import as_image, read_image
from tiepoint.formats.rasters import GEO_TAGS, GRID_TAGS, UNITS, Raster, Tags, is_tiff, open_raster
from tiepoint.formats.tiffs import tiff_description
from tiepoint.imaging.warp import check_memory
from tiepoint.tasks.stitching.layout import Layout

_SCALE, _TIE_POINTS, _MATRIX, _RPC, _GDAL_METADATA = 33550, 33922, 34264, 50844, 42112
_UNTURNED = 0.5  # pixels by which a tile's corners may stray from a plain shift, and still place the mosaic
_UNSCALED = 0.01


def read_tile(source: ImageLike, band: int | None = None, nodata: float | None = None) -> Image:
    """An image; of a stack's file, every plane as further bands."""
    if not isinstance(source, (str, os.PathLike)):
        return as_image(source)
    if not (is_tiff(source) and (stack := open_raster(source)).axes.replace("C", "")):
        return read_image(source, band=band, nodata=nodata)
    if stack.labels or stack.like.alpha:
        raise TiepointError(f"{stack.like.name!r} is a stack with a palette or alpha; give one of its pages")
    check_memory(stack.lengths + stack.shape, stack.dtype, stack.size)
    stack, numbers = stack.with_choices(band, nodata), np.arange(stack.count)
    pixels = np.dstack([stack.plane(number)[:, :] for number in numbers.tolist()])
    if band is not None:  # of the middle plane, which is the likeliest to be in focus
        planes = stack.matched(numbers)
        band = int(planes[len(planes) // 2]) * stack.like.bands + (stack.like.band or 0)
    return replace(stack.like, pixels=pixels, band=band)


@dataclass(frozen=True, eq=False)
class Form:
    """As in a `Raster`. `samples` is what a plane's shape has beyond its height and width."""

    axes: str
    lengths: tuple[int, ...]
    samples: tuple[int, ...]
    tags: Tags
    style: Mapping[str, Any]

    @classmethod
    def of(cls, image: Image, mosaic: Image, layout: Layout) -> "Form | None":
        """That of the first placed image, if it is a whole TIFF file with the mosaic's channels."""
        try:
            tile = open_raster(image.name) if image.name and is_tiff(image.name) else None
        except TiepointError:  # the name is no file's, or no longer
            return None
        channels = math.prod(mosaic.pixels.shape[2:])
        if not tile or (tile.size, tile.dtype) != (image.size, mosaic.pixels.dtype):
            return None
        if tile.count * math.prod(tile.shape[2:]) != channels or tile.like.alpha != mosaic.alpha:
            return None
        # GDAL's metadata holds the statistics of the one tile.
        tags = {code: tag for code, tag in tile.tags.items() if code not in (_RPC, _GDAL_METADATA)}
        tags |= tiff_description(mosaic)[0]
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * tile.size
        shifts = layout.to_canvas(layout.placed[0], corners) - corners
        lengths = np.hypot(*(corners + shifts - shifts[0])[1:].T) / np.hypot(*corners[1:].T)
        style, untrue = dict(tile.style), set() if np.ptp(shifts, axis=0).max() < _UNTURNED else {*GEO_TAGS}
        if not np.abs(lengths - 1).max() < _UNSCALED:
            style["metadata"] = {k: v for k, v in style.get("metadata", {}).items() if k not in UNITS}
            untrue = {*GRID_TAGS}
        tags = {code: tag for code, tag in tags.items() if code not in untrue}
        return cls(tile.axes, tile.lengths, tile.shape[2:], _shifted(tags, shifts.mean(0)), style)

    @property
    def stack(self) -> bool:
        """It has other axes than channels."""
        return bool(self.axes.replace("C", ""))

    def unfolded(self, pixels: np.ndarray) -> np.ndarray:
        """A mosaic's bands as planes again, with the stack's axes first."""
        planes = pixels.reshape(*pixels.shape[:2], *self.lengths, *self.samples)
        return np.moveaxis(planes, (0, 1), (len(self.lengths), len(self.lengths) + 1))

    def raster(self, mosaic: Image) -> Raster:
        """A mosaic in this form, to be written."""
        planes, shape = self.unfolded(mosaic.pixels), mosaic.pixels.shape[:2] + self.samples

        def plane(number: int) -> np.ndarray:
            return np.ascontiguousarray(planes[np.unravel_index(number, self.lengths)])

        return Raster(plane, shape, planes.dtype, mosaic, self.axes, self.lengths, self.tags, self.style)


def _shifted(tags: Tags, shift: np.ndarray) -> Tags:
    """GeoTIFF's tags for pixels that have moved."""
    moved = {}
    if _TIE_POINTS in tags:
        moved[_TIE_POINTS] = points = np.reshape(tags[_TIE_POINTS][2], (-1, 6)).astype(float)
        if _SCALE in tags:  # many programs take the tie point to be the corner, whatever its pixel
            points[:, 3:5] -= shift * tags[_SCALE][2][:2] * (1, -1)
        else:
            points[:, :2] += shift
    if _MATRIX in tags:
        moved[_MATRIX] = matrix = np.reshape(tags[_MATRIX][2], (4, 4)).astype(float)
        matrix[:, 3] -= matrix[:, :2] @ shift
    return {**tags, **{code: (*tags[code][:2], tuple(x.ravel().tolist())) for code, x in moved.items()}}
