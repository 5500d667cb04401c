"""A pixel grid as TIFF's tags, and as ImageJ's or OME's words for its units."""

from collections.abc import Mapping
from typing import Any

from tiepoint.core.georeference import GEO_TAGS, GeoReference, Tags
from tiepoint.core.metadata import PixelGrid, Quantity

X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
GRID_TAGS = (X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, *GEO_TAGS)
NO_UNIT, INCH, CENTIMETRE = 1, 2, 3
_SHORT, _RATIONAL = 3, 5
# Each unit, and the largest pixel that only an instrument would state in it. Larger ones are for printing.
_MICROMETRES, _FINE = {INCH: 25_400, CENTIMETRE: 10_000}, {INCH: 5, CENTIMETRE: 20}


def grid_of(tags: Tags, units: Mapping[str, Any]) -> PixelGrid:
    """The pixel grid from a page's tags, and ImageJ's "unit" or OME's "PhysicalSizeX" and the like."""
    geotiff = {code: tag for code, tag in tags.items() if code in GEO_TAGS}
    georeference, resolution, sizes = GeoReference(geotiff) if geotiff else None, _resolution(tags), None
    if "PhysicalSizeX" in units:
        x = quantity(units, "PhysicalSizeX", "µm")
        sizes = x and (x, quantity(units, "PhysicalSizeY", "µm") or x)
    elif units.get("unit", "pixel") not in ("pixel", "pixels", ""):
        across, down, _ = resolution or ((1, 1), (1, 1), NO_UNIT)
        x_unit, y_unit = str(units["unit"]), str(units.get("yunit", units["unit"]))
        sizes = Quantity(across[1] / across[0], x_unit), Quantity(down[1] / down[0], y_unit)
        resolution = None
    elif resolution and (unit := resolution[2]) in _FINE:
        x, y = (Quantity(_MICROMETRES[unit] * length / count, "µm") for count, length in resolution[:2])
        sizes = (x, y) if x.value < _FINE[unit] else None
    return PixelGrid(sizes, resolution, georeference)


def tags_for(grid: PixelGrid) -> Tags:
    """The tags from which, with `units_for`, `grid_of` gives this grid."""
    tags = dict(grid.georeference.tags) if grid.georeference else {}
    if grid.resolution:
        x, y, unit = grid.resolution
        tags |= {X_RESOLUTION: (_RATIONAL, 1, x), Y_RESOLUTION: (_RATIONAL, 1, y)}
        tags[RESOLUTION_UNIT] = _SHORT, 1, unit
    return tags


def units_for(grid: PixelGrid) -> dict[str, Any]:
    """The pixel size in OME's words."""
    units: dict[str, Any] = {}
    for axis, size in zip("XY", grid.pixel_size or (), strict=False):
        units |= {f"PhysicalSize{axis}": size.value, f"PhysicalSize{axis}Unit": size.symbol or size.unit}
    return units


def quantity(words: Mapping[str, Any], key: str, usual: str, unit_key: str = "") -> Quantity | None:
    """A positive value among a dialect's words, with its unit."""
    value = float(words.get(key, 0))
    return Quantity(value, str(words.get(unit_key or f"{key}Unit", usual))) if 0 < value < 1e30 else None


def _resolution(tags: Tags) -> tuple[tuple[int, int], tuple[int, int], int] | None:
    x, y = (tags[code][2] if code in tags else None for code in (X_RESOLUTION, Y_RESOLUTION))
    unit = tags[RESOLUTION_UNIT][2] if RESOLUTION_UNIT in tags else INCH
    sound = all(isinstance(v, tuple | list) and len(v) == 2 and 0 < min(v) <= max(v) < 2**32 for v in (x, y))
    if not (sound and x and y and unit in (NO_UNIT, INCH, CENTIMETRE)):
        return None
    if unit == NO_UNIT and x[0] == x[1] and y[0] == y[1]:  # what writers put for none
        return None
    return (int(x[0]), int(x[1])), (int(y[0]), int(y[1])), int(unit)
