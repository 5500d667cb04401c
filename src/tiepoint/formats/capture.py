"""With which camera and where a photograph was taken, from its EXIF."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tiepoint.formats.access import PathLike, suffix_of
from tiepoint.formats.exif import read_exif

_DEVICE_TAGS = "Make", "Model", "LensModel", "BodySerialNumber"


class Capture(NamedTuple):
    """As in `Photo`."""

    device: str = ""
    position: tuple[float, float, float | None] | None = None


def read_capture(path: PathLike) -> Capture:
    """What the file says. Tags that are missing or broken say nothing."""
    import PIL.Image
    from PIL.ExifTags import GPSTAGS, IFD

    device, position = "", None
    with contextlib.suppress(Exception), contextlib.ExitStack() as stack:  # damage raises every kind
        if suffix_of(path) in (".heic", ".heif"):
            import pillow_heif

            picture = PIL.Image.Image()
            picture.info = {"exif": pillow_heif.open_heif(path).info.get("exif") or b""}
        else:
            picture = stack.enter_context(PIL.Image.open(path))
        if picture.format == "PNG" and "exif" not in picture.info:
            return Capture()  # Pillow would decode all pixels to look behind them
        tags = read_exif(picture)
        device = " ".join(" ".join(str(tags.get(tag, "")) for tag in _DEVICE_TAGS).replace("\0", " ").split())
        gps = picture.getexif().get_ifd(IFD.GPSInfo)
        position = _position({GPSTAGS.get(code, ""): value for code, value in gps.items()})
    return Capture(device, position)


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
