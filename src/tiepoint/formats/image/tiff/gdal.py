"""GDAL's own tag: the bands' names, units, scales and offsets, and any other items."""

from typing import Any
from xml.etree import ElementTree

from tiepoint.core.metadata import Band, Metadata

METADATA_TAG, NODATA_TAG = 42112, 42113
_ROLES = {"description": "name", "unittype": "unit", "scale": "scale", "offset": "offset"}


def described(text: str, samples: int) -> dict[str, Any]:
    """Fields of `Metadata`. Statistics are left out, since they are true of no copy."""
    try:
        items = ElementTree.fromstring(text).findall("Item")
    except (ElementTree.ParseError, TypeError, ValueError):  # GDAL passes over it too
        return {}
    bands: list[dict[str, Any]] = [{} for _ in range(samples)]
    others = []
    for item in items:
        role, sample = _ROLES.get(item.get("role", "")), item.get("sample", "")
        if role and sample.isdigit() and int(sample) < samples:
            bands[int(sample)][role] = (
                float(item.text or 0) if role in ("scale", "offset") else item.text or ""
            )
        elif not item.get("name", "").startswith("STATISTICS_") and item.get("domain") != "IMAGE_STRUCTURE":
            others.append((item.attrib, item.text or ""))
    return {"dialect": "gdal", "bands": tuple(Band(**band) for band in bands), "notes": {"items": others}}


def description(metadata: Metadata, samples: int) -> str:
    """The tag's text for an image of so many bands, or "" if there is nothing to say."""
    items = list(metadata.notes.get("items", ())) if metadata.dialect == "gdal" else []
    bands = (
        metadata.bands * samples
        if len(metadata.bands) == 1 and not metadata.bands[0].name
        else metadata.bands
    )
    for sample, band in enumerate(bands[:samples]):
        for role, field in _ROLES.items():
            if (value := getattr(band, field)) != getattr(Band(), field):
                items.append(({"name": role.upper(), "sample": str(sample), "role": role}, str(value)))
    root = ElementTree.Element("GDALMetadata")
    for attributes, text in items:
        ElementTree.SubElement(root, "Item", attributes).text = text
    return ElementTree.tostring(root, "unicode") if items else ""
