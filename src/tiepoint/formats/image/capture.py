"""With which camera and where a photograph was taken, from its EXIF."""

import contextlib
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.formats.access import unchecked
from tiepoint.formats.image.exif import directories

_DEVICE_TAGS = "Make", "Model", "LensModel", "BodySerialNumber"


class Capture(NamedTuple):
    """How a photograph was taken, as `Photo` gives it."""

    device: str = ""
    position: tuple[float, float, float | None] | None = None
    focal_mm: float | None = None


def capture_of(image: Image) -> Capture:
    """What an image's EXIF says. Tags that are missing or broken say nothing."""
    if not image.metadata.exif:
        return Capture()
    from PIL.ExifTags import GPSTAGS, Base

    main, exif, gps = directories(image.metadata.exif)
    tags, position = main | exif, None
    words = " ".join(str(tags.get(Base[name], "")) for name in _DEVICE_TAGS)
    with contextlib.suppress(TiepointError):
        position = _position({GPSTAGS.get(code, ""): value for code, value in gps.items()})
    return Capture(
        " ".join(words.replace("\0", " ").split()), position, _positive(tags.get(Base.FocalLength))
    )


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
