"""From the bytes of a JPEG, PNG, WebP, BMP, PNM or HEIC file to an image."""

import io
from importlib import import_module
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.formats.exif import focal_of, orientation_of, read_exif, upright

MAX_PIXELS = 1_000_000_000

_PILLOW_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "WebP": "WebP", "BMP": "Bmp", "PNM": "Ppm"}
_END_OF_JPEG = b"\xff\xd9"
_JPEG_FRAMES = b"\xc0\xc1\xc2\xc3\xc9\xca\xcb"
_PNG_DEPTH_BYTE = 24


def check_pixels(width: int, height: int) -> None:
    """Refuses a size that a header claims, before anything is allocated for it."""
    if width * height > MAX_PIXELS:
        raise TiepointError(f"its {width} × {height} pixels are over the limit of {MAX_PIXELS:,}")


def kept_profile(profile: Any) -> bytes | None:
    """An ICC profile, unless it describes colours that reading converts, such as CMYK."""
    return profile if isinstance(profile, bytes) and profile[16:20] in (b"RGB ", b"GRAY") else None


def decode(data: bytes, kind: str) -> Image:
    """Pillow reads the header, and the pixels where it keeps their depth."""
    if kind == "HEIC":
        return _decode_heic(data)
    # Not PIL.Image.open, whose lower size limit can only be lifted for the whole process.
    deep = _jpeg_depth_byte(data) if kind == "JPEG" else 0
    plugin = _PILLOW_PLUGINS[kind]
    stream = io.BytesIO(
        data[:deep] + b"\x08" + data[deep + 1 :] if deep else data
    )  # Pillow knows only 8 bits
    picture = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(stream)
    check_pixels(*picture.size)
    # imagecodecs is a quarter faster on JPEG, but would fill the rest of a truncated file with grey.
    if kind == "JPEG" and picture.mode != "CMYK" and data.rfind(_END_OF_JPEG) >= stream.tell():
        pixels = import_module("imagecodecs").jpeg8_decode(data)
    elif deep:
        raise TiepointError("the file is truncated")
    elif kind == "PNG" and data[_PNG_DEPTH_BYTE] == 16:
        picture.load()  # reports damage, and finds EXIF after the pixels
        pixels = import_module("imagecodecs").png_decode(data)
    elif kind == "PNM" and (picture.mode == "I" or _is_deep_ppm(picture)):
        pixels = _deep_pnm(data, picture)
    else:
        pixels = pillow_pixels(picture)
    exif = read_exif(picture)
    return _image(upright(pixels, orientation_of(exif)), exif, picture.info)


def pillow_pixels(picture: Any) -> np.ndarray:
    """The pixels of a Pillow image as grey or RGB, then any transparency."""
    if picture.has_transparency_data:
        return np.asarray(picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA"))
    mode = "RGB" if picture.mode in ("P", "CMYK", "YCbCr", "HSV", "LAB") else {"1": "L"}.get(picture.mode)
    return np.asarray(picture.convert(mode) if mode else picture)


def _jpeg_depth_byte(data: bytes) -> int:
    """Where a JPEG's frame header states a depth of over 8 bits, or 0."""
    at = 2
    while at + 4 < len(data) and data[at] == 0xFF and data[at + 1] not in _JPEG_FRAMES:
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return at + 4 if at + 4 < len(data) and data[at] == 0xFF and data[at + 4] > 8 else 0


def _image(pixels: np.ndarray, exif: dict[str, Any], info: dict[str, Any]) -> Image:
    focal, profile = focal_of(exif, pixels.shape[:2]), kept_profile(info.get("icc_profile"))
    return Image(pixels, orientation_of(exif), focal=focal, profile=profile)


def _decode_heic(data: bytes) -> Image:
    import PIL.Image

    try:
        import pillow_heif
    except ImportError:
        raise TiepointError("HEIC needs an extra: pip install 'tiepoint[heic]'") from None
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    check_pixels(*file.size)
    tags = PIL.Image.Image()
    tags.info = {"exif": file.info.get("exif") or b""}
    # The container has its own rotation, which the decoder applies; EXIF only repeats it.
    return _image(np.array(file), read_exif(tags), file.info)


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
