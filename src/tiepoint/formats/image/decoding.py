"""The formats that are decoded whole: JPEG, PNG, WebP, BMP, PNM, GIF, JPEG 2000 and HEIC."""

import io
import re
import struct
import threading
from dataclasses import replace
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.extras import require
from tiepoint.core.image import Image
from tiepoint.core.metadata import Metadata, PixelGrid, Quantity
from tiepoint.formats.access import blaming_input, unchecked
from tiepoint.formats.image.exif import focal_of, orientation_of, read_exif, upright
from tiepoint.formats.image.limits import check_size
from tiepoint.formats.image.sidecars import INSIDE
from tiepoint.formats.image.source import ImageSource

_PILLOW_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "WebP": "WebP", "BMP": "Bmp", "PNM": "Ppm", "GIF": "Gif"}
_END_OF_JPEG = b"\xff\xd9"
_JPEG_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # the markers that a length follows
_JPEG_FRAMES = b"\xc0\xc1\xc2\xc3\xc9\xca\xcb"
_JPEG_SCAN, _JPEG_METADATA = 0xDA, {0xE1, 0xE2}  # EXIF and XMP; the ICC profile
_JFIF, _SCREEN_DPI = 0xE0, 97
_ARITHMETIC = 0xC9  # frames before this one have Huffman codes, which spend a bit or more on each 8 × 8 block
_PIXELS_A_BYTE = 2048  # four times what that allows; the decoder would make up any missing blocks
_PNG_DEPTH_BYTE = 24
_BEST_COMPRESSION = {"PNG": 1032, "BMP": 1032, "PNM": 1}  # Deflate's bound, which also covers BMP's runs
_GEO_BOXES = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.root-instance"
_CODESTREAM = b"\xff\x4f\xff\x51"


def read(file: BinaryIO, name: str, kind: str) -> list[ImageSource]:
    """The upright image, in the depth that the file holds. An animation is a stack."""
    data = file.read()
    if kind in _OWN_DECODERS:
        return [ImageSource.of(replace(_OWN_DECODERS[kind](data), name=name))]
    picture = _picture(io.BytesIO(data), kind)
    source = ImageSource.of(replace(_decode(data, picture, kind), name=name))
    return [_animation(source, picture) if getattr(picture, "is_animated", False) else source]


def from_pillow(picture: Any) -> Image:
    """A Pillow image, as `read` gives its file. Its own array may hold palette indices or inks."""
    return _upright_image(_pixels_of(picture), picture)


def kept_profile(profile: Any) -> bytes | None:
    """An ICC profile, unless it describes colours that reading converts, such as CMYK."""
    return profile if isinstance(profile, bytes) and profile[16:20] in (b"RGB ", b"GRAY") else None


def _picture(file: BinaryIO, kind: str) -> Any:
    """Not by PIL.Image.open, whose lower size limit can only be lifted for the whole process."""
    plugin = _PILLOW_PLUGINS[kind]
    return getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)


def _decode(data: bytes, picture: Any, kind: str) -> Image:
    deep = kind == "PNG" and data[_PNG_DEPTH_BYTE] == 16
    check_size(picture.size, len(picture.getbands()) * (1 + deep))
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
        pixels = _pixels_of(picture)
    return _upright_image(pixels, picture)


def _animation(first: ImageSource, picture: Any) -> ImageSource:
    """Its frames are decoded in their order, so going back starts again from the first."""
    lock, mode, header = threading.Lock(), "RGBA" if first.header.alpha else "RGB", first.header
    mode = (
        mode if header.bands == 3 or picture.format == "GIF" else picture.mode
    )  # GIF may gain colours later

    def plane(number: int) -> np.ndarray:
        with blaming_input(first.name, "image"), lock:
            picture.seek(number)
            return np.ascontiguousarray(upright(np.asarray(picture.convert(mode)), header.orientation))

    interval = Quantity(float(picture.info["duration"]), "ms") if picture.info.get("duration") else None
    like = replace(header, pixels=plane(0)[:1, :1], metadata=replace(header.metadata, interval=interval))
    return ImageSource(plane, first.size, like, "T", (picture.n_frames,))


def _pixels_of(picture: Any) -> np.ndarray:
    """The pixels of a Pillow image as grey or RGB, then any transparency."""
    if picture.has_transparency_data:
        return np.asarray(picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA"))
    mode = "RGB" if picture.mode in ("P", "CMYK", "YCbCr", "HSV", "LAB") else {"1": "L"}.get(picture.mode)
    return np.asarray(picture.convert(mode) if mode else picture)


def _decode_jpeg(data: bytes) -> Image:
    """The markers are checked first: the decoder would take any size, and fill a truncated file with grey."""
    starts = _jpeg_segments(data)
    frame = max(starts.get(marker, 0) for marker in _JPEG_FRAMES)
    if not frame or _JPEG_SCAN not in starts:
        raise TiepointError("the file is truncated or damaged")
    coding, bits, height, width, bands = struct.unpack_from(">xB2xBHHB", data, frame)
    check_size((width, height), bands * (1 + (bits > 8)))
    if coding < _ARITHMETIC and width * height > _PIXELS_A_BYTE * len(data):
        raise TiepointError(f"the file is too short for its {width} × {height} pixels")
    if data.rfind(_END_OF_JPEG) < starts[_JPEG_SCAN]:
        raise TiepointError("the file is truncated")
    pixels = import_module("imagecodecs").jpeg8_decode(data)
    if pixels.shape[2:] == (4,):  # inks, which Adobe's convention stores inverted
        pixels = np.rint(pixels[..., :3] * (pixels[..., 3:] / np.float32(2**bits - 1))).astype(pixels.dtype)
    if _JPEG_METADATA.isdisjoint(starts):  # Pillow takes longer to import than a photograph to decode
        return Image(pixels, alpha=False, metadata=Metadata(_printed(_jfif_dpi(data, starts))))
    # Pillow reads only the tags, and knows only 8 bits.
    header = data[: frame + 4] + b"\x08" + data[frame + 5 :] if bits > 8 else data
    return _upright_image(pixels, _picture(io.BytesIO(header), "JPEG"))


def _jfif_dpi(data: bytes, starts: dict[int, int]) -> tuple[float, float] | None:
    if _JFIF not in starts:
        return None
    name, unit, x, y = struct.unpack_from(">4x5s2xBHH", data, starts[_JFIF])
    return (x * scale, y * scale) if name == b"JFIF\0" and (scale := {1: 1, 2: 2.54}.get(unit)) else None


def _printed(dpi: Any) -> PixelGrid:
    """The grid of a scan. The resolutions of screens are only what programs put for none."""
    if not dpi or not all(_SCREEN_DPI < value < 1 << 16 for value in dpi):
        return PixelGrid()
    x, y = ((round(10 * value), 10) for value in dpi)  # PNG's whole pixels to a metre are that near
    return PixelGrid(resolution=(x, y, 2))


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
    dpi = info.get("dpi", ())[:: -1 if orientation_of(exif) >= 5 else 1]
    return Image(
        np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")),
        orientation_of(exif),
        alpha=pixels.shape[2:] in ((2,), (4,)),
        focal=focal_of(exif, pixels.shape[:2]),
        profile=kept_profile(info.get("icc_profile")),
        metadata=Metadata(_printed(dpi), exif=block if isinstance(block := info.get("exif"), bytes) else b""),
    )


def _decode_jpeg_2000(data: bytes) -> Image:
    """Pillow would keep only 8 bits of colour, and at most four bands."""
    if (start := data.find(_CODESTREAM)) < 0 or not data.rstrip(b"\0").count(_END_OF_JPEG, start):
        raise TiepointError("the file is truncated")
    right, bottom, left, top, bands = struct.unpack_from(">4I16xH", data, start + 8)
    check_size((right - left, bottom - top), 4 * bands)  # the decoder works in 32 bits
    pixels = np.ascontiguousarray(import_module("imagecodecs").jpeg2k_decode(data, planar=False))
    grid = PixelGrid(unread=INSIDE * any(box in data for box in _GEO_BOXES))
    return Image(pixels, alpha=None if bands <= 4 else False, metadata=Metadata(grid))  # type: ignore[arg-type]


def _decode_heic(data: bytes) -> Image:
    import PIL.Image

    file = require("pillow_heif").open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    check_size(file.size, 3)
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


_OWN_DECODERS = {"JPEG": _decode_jpeg, "JPEG 2000": _decode_jpeg_2000, "HEIC": _decode_heic}
