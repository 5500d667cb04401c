"""Reading image files, upright and at their own depth, and writing pictures."""

import io
import os
import re
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.access import PathLike, reading, suffix_of, writing

MAX_PIXELS = 1_000_000_000
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"(?s)RIFF....WEBP",
    "BMP": rb"BM",
    "PNM": rb"P[1-6f]\s",
}
_PILLOW_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "WebP": "WebP", "BMP": "Bmp", "PNM": "Ppm"}
_ORIENTATION_TAG = 274
_END_OF_JPEG = b"\xff\xd9"
_PNG_DEPTH_BYTE = 24


def read_image(path: PathLike) -> Image:
    """Reads a JPEG, PNG, TIFF, WebP, BMP or PNM file; of several pages or frames, the first.

    The pixels are upright as a viewer shows them, and keep their type and depth. Palettes and CMYK become
    RGB, one-bit images 0 and 255, and transparency is the last channel.
    """
    with reading(path, "image") as file:
        start = file.peek(12)
        kind = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start)), None)
        if kind is None:
            raise TiepointError(f"it is none of {', '.join(_SIGNATURES)}")
        pixels, orientation = _decode_tiff(file) if kind == "TIFF" else _decode(file.read(), kind)
        orientation = int(orientation) if orientation in range(1, 9) else 1
        pixels = np.ascontiguousarray(_upright(pixels, orientation), pixels.dtype.newbyteorder("="))
        return Image(pixels, orientation, os.fspath(path))


def as_image(image: ImageLike) -> Image:
    """The image that a path, an array or an `Image` stands for."""
    if isinstance(image, Image):
        return image
    return read_image(image) if isinstance(image, (str, os.PathLike)) else Image(image)


def write_picture(pixels: np.ndarray, path: PathLike) -> None:
    """Writes 8-bit RGB as PNG or JPEG."""
    import imagecodecs

    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise TiepointError(f"a picture must be (H, W, 3) uint8, not {pixels.shape} {pixels.dtype}")
    pixels = np.ascontiguousarray(pixels)
    if suffix_of(path) == ".png":
        # On photographs, run lengths compress as well as zlib's search does, in a fraction of the time.
        png = imagecodecs.PNG
        data = imagecodecs.png_encode(pixels, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.PAETH)
    else:
        data = imagecodecs.jpeg8_encode(pixels, level=92, subsampling="444")
    with writing(path) as file:
        file.write(data)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise TiepointError(f"its {width} × {height} pixels are over the limit of {MAX_PIXELS:,}")


def _decode(data: bytes, kind: str) -> tuple[np.ndarray, Any]:
    """Stored pixels and orientation. Pillow reads the header, and the pixels where it keeps their depth."""
    # Not PIL.Image.open, whose lower size limit can only be lifted for the whole process.
    plugin, stream = _PILLOW_PLUGINS[kind], io.BytesIO(data)
    picture = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(stream)
    _check_size(*picture.size)
    # imagecodecs is a quarter faster on JPEG, but would fill the rest of a truncated file with grey.
    if kind == "JPEG" and picture.mode != "CMYK" and data.rfind(_END_OF_JPEG) >= stream.tell():
        pixels = import_module("imagecodecs").jpeg8_decode(data)
    elif kind == "PNG" and data[_PNG_DEPTH_BYTE] == 16:
        picture.load()  # reports damage, and finds EXIF after the pixels
        pixels = import_module("imagecodecs").png_decode(data)
    elif kind == "PNM" and (picture.mode == "I" or _is_deep_ppm(picture)):
        pixels = _deep_pnm(data, picture)
    elif picture.has_transparency_data:
        pixels = np.asarray(picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA"))
    else:
        mode = {"1": "L", "P": "RGB", "CMYK": "RGB"}.get(picture.mode)
        pixels = np.asarray(picture.convert(mode) if mode else picture)
    return pixels, _orientation(picture)


def _orientation(picture: Any) -> Any:
    try:
        return picture.getexif().get(_ORIENTATION_TAG)
    except Exception:  # viewers show a picture with broken EXIF as it is stored
        return None


def _is_deep_ppm(picture: Any) -> bool:
    tile = picture.tile[0]
    return picture.mode == "RGB" and tile.codec_name != "raw" and tile.args[-1] > 255


def _deep_pnm(data: bytes, picture: Any) -> np.ndarray:
    """Samples above 255, which Pillow would rescale."""
    tile, (width, height) = picture.tile[0], picture.size
    shape = (height, width, 3) if picture.mode == "RGB" else (height, width)
    if tile.codec_name == "ppm_plain":
        return np.array(data[tile.offset :].split(), np.uint16).reshape(shape)
    return np.ndarray(shape, ">u2", data, tile.offset)


def _decode_tiff(file: BinaryIO) -> tuple[np.ndarray, Any]:
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise TiepointError("the file is truncated")
        page = tiff.pages.first
        if page.is_reduced:
            raise TiepointError(
                "its first page is only a preview, as in a camera's raw file; convert it first"
            )
        _check_size(page.imagewidth, page.imagelength)
        _check_size(page.tilewidth, page.tilelength)
        colours = tifffile.PHOTOMETRIC(page.photometric).name
        if page.samplesperpixel > 4 + (colours == "SEPARATED") or page.imagedepth > 1:
            raise TiepointError(
                f"its shape is {page.shape}; choose up to four bands and pass them as an array"
            )
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > tiff.filehandle.size:
            raise TiepointError("the file is truncated")
        pixels = page.asarray().transpose([page.axes.index(axis) for axis in "YXS" if axis in page.axes])
        return _tiff_colours(pixels, colours, page), page.tags.valueof(_ORIENTATION_TAG)


def _tiff_colours(pixels: np.ndarray, colours: str, page: Any) -> np.ndarray:
    """Grey or RGB, and any alpha, from the samples of a TIFF page."""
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
    elif colours not in ("MINISBLACK", "RGB") and not (colours == "YCBCR" and page.compression in (6, 7)):
        raise TiepointError(f"its colours are stored as {colours}; save it as RGB or grey")
    return pixels
