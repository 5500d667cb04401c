"""ImageJ's description of a hyperstack."""

from collections.abc import Mapping
from typing import Any

from tiepoint.core.metadata import Metadata, Quantity
from tiepoint.formats.image.tiff.grid import NO_UNIT, quantity

# The writer states them anew, or they mark places in the old pixels.
_REWRITTEN = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "ROI", "Overlays"}
_CALIBRATION = {"unit", "yunit", "zunit", "tunit", "spacing", "finterval"}
_OF_EACH_PLANE = {"Labels"}


def described(words: Mapping[str, Any], planes: int) -> dict[str, Any]:
    """Fields of `Metadata`, besides the grid."""
    notes = {key: value for key, value in words.items() if key not in _REWRITTEN | _CALIBRATION}
    return {
        "dialect": "imagej",
        "z_step": quantity(words, "spacing", words.get("unit", "pixel"), "zunit"),
        "interval": quantity(words, "finterval", "sec", "tunit"),
        "notes": {"words": notes, "planes": planes},
    }


def description(metadata: Metadata, planes: int) -> dict[str, Any]:
    """Arguments of tifffile's writer, for a stack of so many planes."""
    notes, whole = metadata.notes["words"], planes == metadata.notes["planes"]
    words = {key: value for key, value in notes.items() if whole or key not in _OF_EACH_PLANE}
    arguments: dict[str, Any] = {"metadata": words}
    if sizes := metadata.grid.pixel_size:
        arguments |= {"resolution": (1 / sizes[0].value, 1 / sizes[1].value), "resolutionunit": NO_UNIT}
        words |= {"unit": _spelt(sizes[0])} | (
            {"yunit": _spelt(sizes[1])} if sizes[1].unit != sizes[0].unit else {}
        )
    if step := metadata.z_step:
        shared = step.to(sizes[0].unit if sizes else "pixel")
        words |= {"spacing": shared} if shared else {"spacing": step.value, "zunit": _spelt(step)}
    if interval := metadata.interval:
        words |= {"finterval": interval.value} | (
            {} if interval.symbol == "s" else {"tunit": _spelt(interval)}
        )
    return arguments


def _spelt(size: Quantity) -> str:
    """The description is ASCII."""
    return "um" if size.unit in ("µm", "μm") else size.unit.encode("ascii", "backslashreplace").decode()
