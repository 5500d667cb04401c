"""Reading image files, upright and at their own depth, and writing them."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tiepoint.core.errors import TiepointError, check_count
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.access import PathLike, check_output, reading, suffix_of, writing
from tiepoint.formats.decoding import MAX_PIXELS as MAX_PIXELS
from tiepoint.formats.decoding import decode, kind_of, no_such_page, pillow_pixels
from tiepoint.formats.encoding import ENCODED_SUFFIXES, check_holds, encode

if TYPE_CHECKING:
    from tiepoint.formats.camera_tags import CameraTags

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
IMAGE_SUFFIXES = (".tif", ".tiff", *ENCODED_SUFFIXES)


def read_image(
    path: PathLike, *, band: int | None = None, page: int = 0, nodata: float | None = None
) -> Image:
    """Reads a JPEG, PNG, TIFF, WebP, BMP, PNM or HEIC file.

    The pixels are upright as a viewer shows them, and keep their type, depth and bands. Palettes and CMYK
    become RGB, one-bit images 0 and 255, and transparency is the last channel.

    Args:
        band: the one band, from 0, in which to find features. The image still holds them all.
        page: which image of a multi-page TIFF, from 0.
        nodata: the value of pixels without data, in place of the one that the file states.
    """
    check_count("page", page, 0)
    with reading(path, "image") as file:
        if (kind := kind_of(file)) == "TIFF":
            from tiepoint.formats.tiffs import decode_tiff

            image = decode_tiff(file, page)
        elif page:
            raise no_such_page(page, 1)
        else:
            image = decode(file.read(), kind)
        pixels = np.ascontiguousarray(image.pixels, image.pixels.dtype.newbyteorder("="))
        nodata = image.nodata if nodata is None else nodata
        return replace(image, pixels=pixels, name=os.fspath(path), band=band, nodata=nodata)


def as_image(image: ImageLike) -> Image:
    """The image that a path, an array or an `Image` stands for."""
    if isinstance(image, Image):
        return image
    if isinstance(image, (str, os.PathLike)):
        return read_image(image)
    if hasattr(image, "getbands"):  # a Pillow image, whose array may hold palette indices or inks
        return Image(pillow_pixels(image))
    if isinstance(image, np.ma.MaskedArray) and image.dtype.kind in "buif":  # as rasterio reads
        return Image(np.ma.filled(image.astype(np.result_type(image.dtype, np.float32)), np.nan))
    return Image(image)


def write_image(image: np.ndarray | Image, path: PathLike, *, camera: "CameraTags | None" = None) -> None:
    """Writes pixels in their own type and channels, in the format that the extension names.

    A format that cannot hold them is refused; TIFF holds anything. An `Image` keeps its colour profile, and
    in a TIFF also its no-data value and the meaning of its channels. The file appears whole or not at all.
    """
    image = as_image(image)
    check_writable(image, path)
    if suffix_of(path) in ENCODED_SUFFIXES:
        data = encode(image, suffix_of(path), camera.block() if camera else b"")
        with writing(path) as file:
            file.write(data)
        return
    from tiepoint.formats.raster_writing import write_raster
    from tiepoint.formats.rasters import open_raster

    write_raster(replace(open_raster(image), camera=camera), path)


def check_writable(like: Image, path: PathLike) -> None:
    """Refuses a file that could not hold the type and channels of an image, before the work on it starts."""
    check_output(path, IMAGE_SUFFIXES)
    if suffix_of(path) in ENCODED_SUFFIXES:
        check_holds(like, path)


def write_picture(pixels: np.ndarray, path: PathLike) -> None:
    """Writes a drawing, which is 8-bit RGB."""
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise TiepointError(f"a picture must be (H, W, 3) uint8, not {pixels.shape} {pixels.dtype}")
    write_image(pixels, path)
