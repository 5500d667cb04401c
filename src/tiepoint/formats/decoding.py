"""From the bytes of a JPEG, PNG, WebP, BMP, PNM or HEIC file to an image."""

import io
import re
import struct
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.extras import require
from tiepoint.core.image import Image
from tiepoint.core.room import check_room
from tiepoint.formats.access import unchecked
from tiepoint.formats.exif import focal_of, orientation_of, read_exif, upright

MAX_PIXELS = 1_000_000_000

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"(?s)RIFF....WEBP",
    "BMP": rb"BM",
    "PNM": rb"P[1-6f]\s",
    "HEIC": rb"(?s)....ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
}
_PILLOW_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "WebP": "WebP", "BMP": "Bmp", "PNM": "Ppm"}
_END_OF_JPEG = b"\xff\xd9"
_JPEG_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # the markers that a length follows
_JPEG_FRAMES = b"\xc0\xc1\xc2\xc3\xc9\xca\xcb"
_JPEG_SCAN, _JPEG_METADATA = 0xDA, {0xE1, 0xE2}  # EXIF and XMP; the ICC profile
_ARITHMETIC = 0xC9  # frames before this one have Huffman codes, which spend a bit or more on each 8 × 8 block
_PIXELS_A_BYTE = 2048  # four times what that allows; the decoder would make up any missing blocks
_PNG_DEPTH_BYTE = 24
_BEST_COMPRESSION = {"PNG": 1032, "BMP": 1032, "PNM": 1}  # Deflate's bound, which also covers BMP's runs


def check_pixels(width: int, height: int) -> None:
    """Refuses a size that a header claims, before anything is allocated for it."""
    if width * height > MAX_PIXELS:
        raise TiepointError(f"its {width} × {height} pixels are over the limit of {MAX_PIXELS:,}")


def no_such_page(number: int, count: int) -> TiepointError:
    """The error for a page that a file of `count` pages lacks."""
    return TiepointError(f"there is no page {number}: they count from 0 to {count - 1}")


def kept_profile(profile: Any) -> bytes | None:
    """An ICC profile, unless it describes colours that reading converts, such as CMYK."""
    return profile if isinstance(profile, bytes) and profile[16:20] in (b"RGB ", b"GRAY") else None


def kind_of(file: io.BufferedReader) -> str:
    """A file's format, by its first bytes."""
    start = file.peek(12)
    for kind, mark in _SIGNATURES.items():
        if re.match(mark, start):
            return kind
    raise TiepointError(f"it is none of {', '.join(_SIGNATURES)}")


def exif_of(file: BinaryIO, kind: str) -> Any:
    """A file's tags as Pillow's `Exif`, without decoding its pixels."""
    from PIL.Image import Exif

    tags = Exif()
    if kind == "TIFF":
        from PIL.TiffImagePlugin import ImageFileDirectory_v2

        header = file.read(16)
        tags.bigtiff, tags.endian = b"+" in header[2:4], "<" if header.startswith(b"II") else ">"
        tags.load_from_fp(file, ImageFileDirectory_v2(header if tags.bigtiff else header[:8]).next)
    else:
        holder = require("pillow_heif").open_heif(file) if kind == "HEIC" else _picture(file, kind)
        tags.load(holder.info.get("exif") or b"")
    return tags


def _picture(file: BinaryIO, kind: str) -> Any:
    """Not by PIL.Image.open, whose lower size limit can only be lifted for the whole process."""
    plugin = _PILLOW_PLUGINS[kind]
    return getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)


def decode(data: bytes, kind: str) -> Image:
    """The upright image, in the depth that the file holds."""
    if kind in ("JPEG", "HEIC"):
        return (_decode_jpeg if kind == "JPEG" else _decode_heic)(data)
    picture, deep = _picture(io.BytesIO(data), kind), kind == "PNG" and data[_PNG_DEPTH_BYTE] == 16
    _check_size(picture.size, len(picture.getbands()) * (1 + deep))
    if kind in _BEST_COMPRESSION:
        (width, height), bits = picture.size, data[_PNG_DEPTH_BYTE] if kind == "PNG" else 1
        if height * -(-width * bits // 8) > _BEST_COMPRESSION[kind] * len(data):
            raise TiepointError(f"the file is too short for its {width} × {height} pixels")
    if deep:
        picture.load()  # reports damage, and finds EXIF after the pixels
        pixels = import_module("imagecodecs").png_decode(data)
    elif kind == "PNM" and (picture.mode == "I" or _is_deep_ppm(picture)):
        pixels = _deep_pnm(data, picture)
    else:
        pixels = pillow_pixels(picture)
    return _upright_image(pixels, picture)


def pillow_pixels(picture: Any) -> np.ndarray:
    """The pixels of a Pillow image as grey or RGB, then any transparency."""
    if picture.has_transparency_data:
        return np.asarray(picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA"))
    mode = "RGB" if picture.mode in ("P", "CMYK", "YCbCr", "HSV", "LAB") else {"1": "L"}.get(picture.mode)
    return np.asarray(picture.convert(mode) if mode else picture)


def _check_size(size: tuple[int, int], bytes_a_pixel: int) -> None:
    check_pixels(*size)
    check_room(size[0] * size[1] * bytes_a_pixel, "the image")


def _decode_jpeg(data: bytes) -> Image:
    """Pillow takes longer to import than a photograph to decode, so it is left for files that need it."""
    starts = _jpeg_segments(data)
    frame = max(starts.get(marker, 0) for marker in _JPEG_FRAMES)
    if not frame or _JPEG_SCAN not in starts:
        raise TiepointError("the file is truncated or damaged")
    coding, bits, height, width, bands = struct.unpack_from(">xB2xBHHB", data, frame)
    _check_size((width, height), bands * (1 + (bits > 8)))
    if coding < _ARITHMETIC and width * height > _PIXELS_A_BYTE * len(data):
        raise TiepointError(f"the file is too short for its {width} × {height} pixels")
    # imagecodecs is a quarter faster, but would fill the rest of a truncated file with grey.
    direct = bands in (1, 3) and data.rfind(_END_OF_JPEG) > starts[_JPEG_SCAN]
    if bits > 8 and not direct:
        raise TiepointError("the file is truncated")
    pixels = import_module("imagecodecs").jpeg8_decode(data) if direct else None
    if pixels is not None and _JPEG_METADATA.isdisjoint(starts):
        return Image(pixels)
    # Pillow knows only 8 bits, and would take the zeros of an unfinished download for blocks.
    shallow = (data[: frame + 4] + b"\x08" + data[frame + 5 :] if bits > 8 else data).rstrip(b"\0")
    picture = _picture(io.BytesIO(shallow), "JPEG")
    _check_size(picture.size, bands)  # a damaged header may tell Pillow another size
    return _upright_image(pillow_pixels(picture) if pixels is None else pixels, picture)


def _jpeg_segments(data: bytes) -> dict[int, int]:
    """Where the segments of a JPEG's header start, by their markers. Decoders skip what lies between."""
    starts: dict[int, int] = {}
    end = 2
    while _JPEG_SCAN not in starts and (found := _JPEG_SEGMENT.search(data, end)):
        starts[found[0][1]] = at = found.start()
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
    return starts


def _upright_image(pixels: np.ndarray, picture: Any) -> Image:
    exif = read_exif(picture)
    return _image(upright(pixels, orientation_of(exif)), exif, picture.info)


def _image(pixels: np.ndarray, exif: dict[str, Any], info: dict[str, Any]) -> Image:
    focal, profile = focal_of(exif, pixels.shape[:2]), kept_profile(info.get("icc_profile"))
    return Image(pixels, orientation_of(exif), focal=focal, profile=profile)


def _decode_heic(data: bytes) -> Image:
    import PIL.Image

    file = require("pillow_heif").open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    _check_size(file.size, 3)
    tags = PIL.Image.Image()
    tags.info = {"exif": file.info.get("exif") or b""}
    # The container has its own rotation, which the decoder applies; EXIF only repeats it.
    return _image(np.array(file), read_exif(tags), file.info)


def _is_deep_ppm(picture: Any) -> bool:
    tile = picture.tile[0]
    return picture.mode == "RGB" and tile.codec_name != "raw" and tile.args[-1] > 255


@unchecked()
def _deep_pnm(data: bytes, picture: Any) -> np.ndarray:
    """Samples above 255, which Pillow would rescale."""
    tile, (width, height) = picture.tile[0], picture.size
    shape = (height, width, 3) if picture.mode == "RGB" else (height, width)
    if tile.codec_name == "ppm_plain":
        return np.array(data[tile.offset :].split(), np.uint16).reshape(shape)
    return np.ndarray(shape, ">u2", data, tile.offset)
