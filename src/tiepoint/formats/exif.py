"""What a camera's EXIF says: which way is up, and the focal length."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # mm
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # in each FocalPlaneResolutionUnit
_PLAUSIBLE = 0.1, 100.0  # focal lengths, in image diagonals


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
    """From 1 to 8."""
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
