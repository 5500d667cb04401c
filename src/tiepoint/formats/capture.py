"""With which camera and where a photograph was taken, from its EXIF."""

import contextlib
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, reading, unchecked
from tiepoint.formats.decoding import exif_of, kind_of

_DEVICE_TAGS = "Make", "Model", "LensModel", "BodySerialNumber"


class Capture(NamedTuple):
    """As in `Photo`."""

    device: str = ""
    position: tuple[float, float, float | None] | None = None
    focal_mm: float | None = None


def read_capture(path: PathLike) -> Capture:
    """What the file says. Tags that are missing or broken say nothing."""
    from PIL.ExifTags import GPSTAGS, IFD, Base

    device, position, focal_mm = "", None, None
    with contextlib.suppress(TiepointError), reading(path, "image") as file:
        exif = exif_of(file, kind_of(file))
        tags = dict(exif) | exif.get_ifd(IFD.Exif)
        words = " ".join(str(tags.get(Base[name], "")) for name in _DEVICE_TAGS)
        device, gps = " ".join(words.replace("\0", " ").split()), exif.get_ifd(IFD.GPSInfo)
        focal_mm = _positive(tags.get(Base.FocalLength))
        position = _position({GPSTAGS.get(code, ""): value for code, value in gps.items()})
    return Capture(device, position, focal_mm)


def _positive(tag: Any) -> float | None:
    return float(tag) if isinstance(tag, Real) and 0 < float(tag) < math.inf else None


@unchecked()
def _position(gps: Mapping[str, Any]) -> tuple[float, float, float | None] | None:
    def degrees(name: str, negative: str) -> float:
        angle = sum(float(part) / 60**place for place, part in enumerate(gps[name]))
        return -angle if gps[name + "Ref"].upper().startswith(negative) else angle

    latitude, longitude = degrees("GPSLatitude", "S"), degrees("GPSLongitude", "W")
    # Receivers without a fix write zeros.
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        return None
    altitude = float(gps.get("GPSAltitude", math.nan))
    below_sea = gps.get("GPSAltitudeRef") in (1, b"\1")
    return latitude, longitude, (-altitude if below_sea else altitude) if math.isfinite(altitude) else None
