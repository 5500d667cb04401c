"""What a camera's EXIF says: which way is up, and the focal length."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

_FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # mm
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # in each FocalPlaneResolutionUnit
_PLAUSIBLE = 0.1, 100.0  # focal lengths, in image diagonals
WORDS = (271, 272, 306, 315, 33432)  # make, model, date, artist and copyright
EXIF, GPS = 34665, 34853
CAMERA_TAGS = (*WORDS, EXIF, GPS)


def exif_of_tiff(file: BinaryIO) -> bytes:
    """The camera's tags among a TIFF's, as a JPEG would hold them; none if they are broken."""
    from PIL.Image import Exif
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with contextlib.suppress(Exception):  # Pillow raises every kind
        file.seek(0)
        header, tags, kept = file.read(16), Exif(), Exif()
        tags.bigtiff, tags.endian = b"+" in header[2:4], "<" if header.startswith(b"II") else ">"
        tags.load_from_fp(file, ImageFileDirectory_v2(header if tags.bigtiff else header[:8]).next)
        kept.update({code: tags[code] for code in WORDS if isinstance(tags.get(code), str)})
        kept.update({code: dict(tags.get_ifd(code)) for code in (EXIF, GPS) if code in tags})
        kept.get(EXIF, {}).pop(40965, None)  # it points into the file
        return kept.tobytes()
    return b""


def directories(block: bytes) -> tuple[dict[int, Any], dict[int, Any], dict[int, Any]]:
    """The main, EXIF and GPS tags of an EXIF block, by their codes; none if it is broken."""
    if block:
        from PIL.Image import Exif

        with contextlib.suppress(Exception):  # Pillow raises every kind
            (tags := Exif()).load(block)
            return dict(tags), dict(tags.get_ifd(EXIF)), dict(tags.get_ifd(GPS))
    return {}, {}, {}


def read_exif(picture: Any) -> dict[str, Any]:
    """The tags of a Pillow image by name. Viewers show a picture with broken EXIF as if it had none."""
    from PIL.ExifTags import IFD, TAGS

    tags = {}
    try:
        tags.update(exif := picture.getexif())
        tags.update(exif.get_ifd(IFD.Exif))
    except Exception:
        pass
    named = {TAGS.get(code, ""): value for code, value in tags.items()}
    return named | {"PixelXDimension": tags.get(40962), "PixelYDimension": tags.get(40963)}


def orientation_of(exif: Mapping[str, Any]) -> int:
    """The EXIF orientation, from 1 to 8."""
    return int(exif["Orientation"]) if exif.get("Orientation") in range(1, 9) else 1


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels as a viewer shows them."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def focal_of(exif: Mapping[str, Any], size: tuple[int, int]) -> float | None:
    """The focal length in pixels of an image of `size`, which may have been scaled since it was taken."""

    def number(name: str) -> float:
        value: Any = exif.get(name)
        try:
            value = value[0] / value[1] if isinstance(value, tuple) else float(value)
        except (TypeError, ValueError, IndexError, ZeroDivisionError):
            return 0.0
        return value if 0 < value < math.inf else 0.0

    diagonal = math.hypot(*size)
    # The equivalent length comes first, because editors that scale an image leave the sensor's pitch stale.
    equivalent = number("FocalLengthIn35mmFilm") * diagonal / _FULL_FRAME_DIAGONAL
    unit = _MILLIMETRES.get(int(number("FocalPlaneResolutionUnit")), _MILLIMETRES[2])
    taken = max(number("PixelXDimension"), number("PixelYDimension")) or max(size)
    from_pitch = number("FocalLength") * number("FocalPlaneXResolution") / unit * max(size) / taken
    return next((f for f in (equivalent, from_pitch) if _PLAUSIBLE[0] < f / diagonal < _PLAUSIBLE[1]), None)
