"""Reading the images and cameras that a command names."""

from collections.abc import Sequence
from typing import Any

import tiepoint as tp


def read_image(path: str, band: int | None, page: int, nodata: float | None, device: str) -> Any:
    """An image, or a huge TIFF opened so that the library reads it in windows."""
    from tiepoint.formats.rasters import is_huge_tiff, open_raster

    if device == "cpu" and page == 0 and is_huge_tiff(path):
        return open_raster(path).with_choices(band, nodata)
    return tp.read_image(path, band=band, page=page, nodata=nodata)


def read_cameras(given: Sequence[str], a: str, b: str) -> Any:
    """The cameras of two images, or `None` if none is given."""
    if not given:
        return None
    from tiepoint.formats.text.cameras import parse_camera

    return tuple(map(parse_camera, for_each("--camera", given), (a, b)))


def for_each(option: str, given: Sequence[Any]) -> tuple[Any, Any]:
    """The values for two images of an option that was given once or twice."""
    if len(given) > 2:
        raise tp.TiepointError(f"give {option} once for both images or once for each, not {len(given)} times")
    return given[0], given[-1]
