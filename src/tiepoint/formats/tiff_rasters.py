"""A TIFF file as a raster: its stack's axes, its tags, and planes that are read when asked for."""

import math
import os
import weakref
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile

from tiepoint.core.errors import TiepointError
from tiepoint.formats import rasters
from tiepoint.formats.access import PathLike, reading
from tiepoint.formats.rasters import GRID_TAGS, Raster
from tiepoint.formats.tiff_windows import Masked, TiffWindows
from tiepoint.formats.tiffs import (
    NODATA_TAG,
    PROFILE_TAG,
    check_page,
    check_whole,
    is_array_of_bands,
    mask_page,
    own_series,
    read_plane,
    tiff_image,
    with_alpha,
)
from tiepoint.formats.windows import Pixels

# The ICC profile and GDAL's two: they describe the values, so they stay with them.
_VALUE_TAGS = (PROFILE_TAG, 42112, NODATA_TAG)


def open_tiff(path: PathLike) -> Raster | None:
    """`None` where the samples are not the pixels that a viewer shows; `read_image` converts those."""
    tiff = tifffile.TiffFile(path)

    def plane(number: int) -> Pixels:
        with reading(path, "image"), tiff.filehandle.lock:
            holder, index = (alike[number], 0) if alike else (series, number)
            if page.imagewidth * page.imagelength > rasters.HUGE and not holder.is_truncated:
                check_page(own := holder[index].aspage(), 1)
                if (own.shape, own.dtype) != (page.shape, page.dtype):
                    raise TiepointError(f"its plane {number} differs from the first in size or type")
                windows = TiffWindows(path, own)
                return Masked(windows, TiffWindows(path, mask.aspage())) if mask else windows
            pixels = np.ascontiguousarray(read_plane(tiff, holder, index), dtype)
            return (with_alpha(pixels, mask.asarray()) if mask else pixels).reshape(shape)

    weakref.finalize(plane, tiff.close)
    if not tiff.pages:
        return None
    tiff.filehandle.set_lock(True)
    series = own_series(tiff)[0]
    page = series.keyframe
    check_page(page, 1)
    colours = tifffile.PHOTOMETRIC(page.photometric).name
    colours = "RGB" if colours == "YCBCR" and page.compression in (6, 7) else colours  # JPEG decodes to RGB
    colours = "MINISBLACK" if colours == "MINISWHITE" and tiff.is_imagej else colours
    axes, lengths = _stack_axes(series, page)
    alike = [other for other in tiff.series if (other.shape, other.dtype) == (page.shape, page.dtype)]
    alike = [other for other in alike if not other.keyframe.is_mask]
    if alike := alike if len(alike) > 1 and not axes else []:
        axes, lengths = "I", (len(alike),)  # a stack that was saved one page at a time
    plain = (
        colours in ("MINISBLACK", "RGB", "PALETTE")
        and page.tags.valueof("Orientation") not in range(2, 9)
        and page.dtype is not None
        and page.dtype.kind in "uif"
        and not page.is_reduced
    )
    if is_array_of_bands(series) or not (plain or axes):
        return None
    if not plain:
        raise TiepointError("a stack must be upright, and grey or RGB with at least 8 bits")
    check_whole(page)

    dtype, extras = page.dtype.newbyteorder("="), page.extrasamples
    like = replace(tiff_image(np.zeros((1, 1, page.samplesperpixel), dtype), page), name=os.fspath(path))
    if mask := None if axes or like.alpha or colours == "PALETTE" else mask_page(tiff):
        like = replace(like, pixels=with_alpha(like.pixels, np.ones((1, 1))), alpha=True)
        extras += (tifffile.EXTRASAMPLE.UNASSALPHA,)
    channels = like.pixels.shape[2]
    shape = (page.imagelength, page.imagewidth, channels)[: 2 + (channels > 1)]
    like = replace(like, pixels=like.pixels.reshape(1, 1, *shape[2:]))
    kept = (tiff.pages.first.tags[code] for code in GRID_TAGS + _VALUE_TAGS if code in tiff.pages.first.tags)
    tags = {tag.code: (int(tag.dtype), tag.count, tag.value) for tag in kept}
    style = {"photometric": colours.lower(), "extrasamples": extras or None, **_description(tiff)}
    if page.compression != tifffile.COMPRESSION.NONE:
        style["compression"] = "zlib"
    if colours == "PALETTE":
        style["colormap"] = page.colormap
    return Raster(plane, shape, dtype, like, axes, lengths, tags, style)


def _stack_axes(series: Any, page: Any) -> tuple[str, tuple[int, ...]]:
    """The leading axes that count pages, without those of length 1."""
    products = [math.prod(series.shape[:k]) for k in range(series.ndim + 1)]
    leading = products.index(series.size // page.size)
    kept = [k for k in range(leading) if series.shape[k] > 1]
    return "".join(series.axes[k] for k in kept), tuple(series.shape[k] for k in kept)


def _description(tiff: Any) -> dict[str, Any]:
    """The writer's arguments that keep ImageJ's or OME's calibration, channel names and display settings."""
    if tiff.pages.first.is_ome:  # also one file of a set, whose images are alike
        image = tifffile.xml2dict(tiff.pages.first.description)["OME"].get("Image")
        if not image:  # the description is in another file
            return {}
        pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
        metadata = {key: pixels[key] for key in pixels if key.startswith(("PhysicalSize", "TimeIncrement"))}
        channels = pixels.get("Channel")
        if isinstance(channels, list) and all("Name" in channel for channel in channels):
            metadata["Channel"] = {"Name": [str(channel["Name"]) for channel in channels]}
        return {"ome": True, "metadata": metadata}
    if tiff.is_imagej:
        rewritten = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack", "ROI", "Overlays")
        return {
            "imagej": True,
            "metadata": {k: v for k, v in tiff.imagej_metadata.items() if k not in rewritten},
        }
    return {}
