"""From a TIFF file to an image, and what a page's samples mean."""

import contextlib
import math
import re
import struct
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.core.room import check_room
from tiepoint.formats.decoding import check_pixels, kept_profile, no_such_page
from tiepoint.formats.encoding import fitting_profile
from tiepoint.formats.exif import focal_of, orientation_of, upright

_MAX_BYTES = 8 << 30  # of an image that is read whole
_NARROWEST_PAGE = 16  # narrower pages are the rows of an (H, W, C) array that was saved without saying so
PROFILE_TAG, NODATA_TAG = 34675, 42113
_PILLOW_MODES = {"CIELAB": "LAB", "YCBCR": "YCbCr"}


def decode_tiff(file: BinaryIO, number: int) -> Image:
    """One image of a TIFF. Channels that ImageJ or OME store as pages of their own become its bands."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise TiepointError("the file is truncated")
        page = tiff.pages.first
        if page.is_reduced:
            raise TiepointError(
                "its first page is only a preview, as in a camera's raw file; convert it first"
            )
        check_page(page, 1)
        series = own_series(tiff)[0]
        if is_array_of_bands(series):
            if number:
                raise no_such_page(number, 1)
            check_page(page, series.shape[0])
            check_room(series.nbytes, "the image")
            return Image(series.asarray(), alpha=False)
        series, numbers = _locate(tiff, number)
        page = series.keyframe
        check_page(page, len(numbers))
        check_room(len(numbers) * page.nbytes, "the image")
        planes = [read_plane(tiff, series, k) for k in numbers]
        colours = tifffile.PHOTOMETRIC(page.photometric).name
        if not (tiff.is_imagej and colours in ("PALETTE", "MINISWHITE")):  # ImageJ's say how to display
            planes = [_converted(plane, colours, page) for plane in planes]
        pixels = np.dstack(planes) if len(planes) > 1 else planes[0]
        image = tiff_image(pixels, page)
        if colours == "PALETTE" and not tiff.is_imagej and image.nodata is not None:  # it names an index
            image = _masked(replace(image, nodata=None), read_plane(tiff, series, numbers[0]) != image.nodata)
        elif not (number or image.alpha) and (mask := mask_page(tiff)):
            image = _masked(image, mask.asarray())
        return replace(image, pixels=upright(image.pixels, image.orientation))


def own_series(tiff: Any) -> Any:
    """The images in this very file. A microscope's tiles may each describe the whole set, from its start."""
    _check_chain(tiff)
    described = tiff.pages.first.description
    if tiff.is_mmstack or (tiff.is_ome and len(set(re.findall(r'FileName="([^"]*)"', described))) > 1):
        tiff.is_ome = tiff.is_mmstack = False
    return tiff.series


def _check_chain(tiff: Any) -> None:
    """Refuses pages that lead round in a circle, which tifffile would follow for ever."""
    file, layout, seen, offset = tiff.filehandle, tiff.tiff, set(), tiff.pages.first.offset
    with contextlib.suppress(struct.error):  # tifffile ends a chain that is cut short
        while 0 < offset < file.size:
            if offset in seen:
                raise TiepointError("the file is damaged: its pages lead round in a circle")
            seen.add(offset)
            file.seek(offset)
            (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
            file.seek(min(offset + layout.tagnosize + count * layout.tagsize, file.size))
            (offset,) = struct.unpack(layout.offsetformat, file.read(layout.offsetsize))


def tiff_image(pixels: np.ndarray, page: Any) -> Image:
    """Pixels of a page, or a window of them, with what its tags say about them."""
    exif = page.tags.valueof("ExifTag")
    exif = (exif if isinstance(exif, dict) else {}) | {"Orientation": page.tags.valueof("Orientation")}
    extras = page.extrasamples
    try:
        nodata = float(page.tags.valueof(NODATA_TAG).replace(",", "."))
    except (AttributeError, ValueError):
        nodata = math.nan
    return Image(
        pixels,
        orientation_of(exif),
        alpha=bool(extras) and extras[-1] in (1, 2) and pixels.ndim == 3,  # associated or not
        nodata=nodata if math.isfinite(nodata) else None,
        focal=focal_of(exif, (page.imagewidth, page.imagelength)),
        profile=kept_profile(page.tags.valueof(PROFILE_TAG)),
    )


def tiff_description(image: Image) -> tuple[dict[int, tuple[int, int, Any]], dict[str, Any]]:
    """The reverse of `tiff_image`: tags as (type, count, value), and arguments of tifffile's writer."""
    colours = 3 if image.bands in (3, 4) else 1
    extras = ("unspecified",) * (image.bands - colours) + ("unassalpha",) * image.alpha
    tags: dict[int, tuple[int, int, Any]] = {}
    if image.nodata is not None:
        tags[NODATA_TAG] = 2, 0, f"{image.nodata:.17g}"
    if profile := fitting_profile(image):
        tags[PROFILE_TAG] = 7, len(profile), profile
    return tags, {"photometric": "rgb" if colours == 3 else "minisblack", "extrasamples": extras or None}


def is_array_of_bands(series: Any) -> bool:
    """Whether its pages are really the rows of one (H, W, C) array."""
    height, _, bands = (*series.shape, 0, 0)[:3]
    return series.kind == "shaped" and series.axes == "QYX" and bands <= _NARROWEST_PAGE and bands < height


def _locate(tiff: Any, number: int) -> tuple[Any, np.ndarray]:
    """The series that holds an image, and the planes in it that are the image's channels."""
    before = 0
    for series in tiff.series:
        page = series.keyframe
        if page.is_reduced or page.is_mask:
            continue
        numbers: np.ndarray = np.arange(series.size // page.size)
        if page.samplesperpixel == 1 and "C" in series.axes[:-2] and series.axes.endswith("YX"):
            numbers = np.moveaxis(numbers.reshape(series.shape[:-2]), series.axes.index("C"), -1)
            numbers = numbers.reshape(-1, numbers.shape[-1])
        if number < before + len(numbers):
            return series, np.atleast_1d(numbers[number - before])
        before += len(numbers)
    raise no_such_page(number, before)


def mask_page(tiff: Any) -> Any:
    """GDAL marks the empty parts of a JPEG-compressed file on its second page."""
    first = tiff.pages.first
    second = next(iter(tiff.pages[1:2]), None)
    size = first.imagelength, first.imagewidth
    return second if second and second.aspage().is_mask and second.shape == size else None


def with_alpha(pixels: np.ndarray, opaque: np.ndarray) -> np.ndarray:
    """Pixels with a mask as their last channel."""
    dtype = pixels.dtype
    return np.dstack([pixels, (opaque > 0) * dtype.type(1 if dtype.kind == "f" else np.iinfo(dtype).max)])


def _masked(image: Image, opaque: np.ndarray) -> Image:
    return replace(image, pixels=with_alpha(image.pixels, opaque), alpha=True)


def check_page(page: Any, count: int) -> None:
    """Refuses, by its header, a page of which `count` would be too large to read."""
    check_pixels(page.imagewidth, page.imagelength)
    check_pixels(page.tilewidth, page.tilelength)
    if page.imagedepth > 1:
        raise TiepointError(f"it is a volume of shape {page.shape}; pass a slice of it as an array")
    tile_bytes = page.nbytes // page.size * page.samplesperpixel * page.tilewidth * page.tilelength
    if (needed := max(count * page.nbytes, tile_bytes)) > _MAX_BYTES:
        raise TiepointError(
            f"its bands need {needed / 2**30:.1f} GiB, over the limit of {_MAX_BYTES >> 30} GiB"
        )
    if len(page.dataoffsets) < math.prod(page.chunked) and sum(page.databytecounts) < page.nbytes:
        raise TiepointError("the file is damaged: it has too few strips or tiles for its size")


def check_whole(page: Any) -> None:
    """Refuses a page whose data would end beyond its file."""
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise TiepointError("the file is truncated")


def read_plane(tiff: Any, series: Any, number: int) -> np.ndarray:
    """(H, W) or (H, W, samples), as stored."""
    first = series.keyframe
    if series.is_truncated:  # ImageJ's large stacks have one directory, with all planes after it
        dtype = first.dtype.newbyteorder(tiff.byteorder)
        offset = series.dataoffset + int(number) * first.nbytes
        stored = tiff.filehandle.read_array(dtype, first.size, offset).reshape(first.shape)
    else:
        check_whole(page := series[int(number)])
        stored = page.asarray()
    return stored.transpose([first.axes.index(axis) for axis in "YXS" if axis in first.axes])


def _converted(pixels: np.ndarray, colours: str, page: Any) -> np.ndarray:
    """Grey or RGB, and any further bands, from the samples of a TIFF page."""
    if colours == "PALETTE" and pixels.ndim == 2:
        return page.colormap.T[pixels]
    full = 2**page.bitspersample - 1 if pixels.dtype.kind in "ui" else 1
    if pixels.dtype == bool:
        pixels, full = pixels * np.uint8(255), 255
    if colours == "MINISWHITE":
        grey = np.atleast_3d(pixels)[..., 0]
        grey[...] = ~grey if grey.dtype.kind == "i" else full - grey
    elif colours == "SEPARATED" and page.samplesperpixel >= 4:
        light = (full - pixels[..., :3]) * (1 - pixels[..., 3:4] / np.float32(full))
        light = light if pixels.dtype.kind == "f" else light.round()
        pixels = np.dstack([light.astype(pixels.dtype), pixels[..., 4:]])
    elif colours == "YCBCR" and page.compression in (6, 7):
        pass  # JPEG decodes to RGB
    elif colours in _PILLOW_MODES and page.bitspersample == 8 and page.samplesperpixel == 3:
        import PIL.Image

        picture = PIL.Image.frombytes(_PILLOW_MODES[colours], pixels.shape[1::-1], pixels.tobytes())
        pixels = np.asarray(picture.convert("RGB"))
    elif colours not in ("MINISBLACK", "RGB"):
        raise TiepointError(f"its colours are stored as {colours}; save it as RGB or grey")
    return pixels
