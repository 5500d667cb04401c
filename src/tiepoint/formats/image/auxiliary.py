"""GDAL's auxiliary file, NAME.png.aux.xml, which holds what an output's own format cannot.

Map coordinates and the bands' calibration have their place in it. A pixel size and a FITS header are items in
a domain of our own.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tiepoint.core.metadata import Band, Metadata, Quantity
from tiepoint.formats.access import PathLike, unchecked, writing
from tiepoint.formats.authorship import SOFTWARE
from tiepoint.formats.image.source import ImageSource

AUXILIARY = ".aux.xml"
# GDAL also leaves these files merely to remember statistics.
OF_VALUES, OF_MEANING = (
    rb"<NoDataValue",
    rb"<(SRS|GeoTransform|GCPList|Description|UnitType|Scale|Offset)\b",
)
_MARK = f'<MDI key="CREATOR">{SOFTWARE}</MDI>'.encode()  # an item, which GDAL keeps when it adds statistics
_SIDECARS = AUXILIARY, ".msk", ".ovr", ".msk.ovr"
_SIZES, _WCS, _HEADER = ("PIXEL_WIDTH", "PIXEL_HEIGHT"), "FITS_WCS", "FITS_HEADER"
_CARD = 80  # characters


@contextlib.contextmanager
def accompanying(rest: Metadata, path: PathLike) -> Iterator[None]:
    """Around the writing of an image whose format has no place for the `rest` of its metadata.

    As in GDAL, an image that is replaced takes its mask, overviews and statistics with it.
    """
    name, text = os.fspath(path), _description(rest)
    stale = [name + ending for ending in _SIDECARS if os.access(name + ending, os.F_OK)]
    if stale and not Path(name).exists():  # then the caller's own are meant for the new image
        stale = [x for x in stale if x == name + AUXILIARY and _MARK in Path(x).read_bytes()]
    with writing(name + AUXILIARY) if text else contextlib.nullcontext() as file:
        if file:
            file.write(text)
            file.flush()  # a full disk shows before the image is replaced
        yield
        for sidecar in stale:
            Path(sidecar).unlink(missing_ok=True)


def sidecar_at_stake(path: PathLike) -> str | None:
    """Another program's file beside an output, if it says more than the pixels could give again."""
    auxiliary, mask = (Path(os.fspath(path) + ending) for ending in _SIDECARS[:2])
    said = auxiliary.read_bytes() if auxiliary.is_file() else b""
    if _MARK not in said and re.search(OF_VALUES + b"|" + OF_MEANING, said):
        return str(auxiliary)
    return str(mask) if mask.is_file() else None


@unchecked()
def with_own_items(source: ImageSource, said: bytes) -> ImageSource:
    """An image with the pixel size and the FITS header that its auxiliary file holds."""
    if f'domain="{SOFTWARE}"'.encode() not in said:
        return source
    from xml.etree.ElementTree import fromstring

    items = {x.get("key"): x.text or "" for x in fromstring(said).iterfind(f"*[@domain='{SOFTWARE}']/MDI")}
    wcs, header = (
        "".join(x.ljust(_CARD) for x in items.get(key, "").splitlines()) for key in (_WCS, _HEADER)
    )
    grid = replace(source.metadata.grid, wcs=wcs)
    if _SIZES[0] in items:
        x, y = (Quantity(float(value), unit) for value, unit in (items[key].split(" ", 1) for key in _SIZES))
        grid = replace(grid, pixel_size=(x, y))
    return source.describing(
        grid=grid, **({"dialect": "fits", "notes": {"header": header}} if header else {})
    )


def _own_items(metadata: Metadata) -> dict[str, str]:
    sizes = zip(_SIZES, metadata.grid.pixel_size or (), strict=False)
    cards = {_WCS: metadata.grid.wcs, _HEADER: metadata.notes["header"] if metadata.dialect == "fits" else ""}
    return {key: f"{size.value} {size.unit}" for key, size in sizes} | {
        key: "\n".join(text[at : at + _CARD].rstrip() for at in range(0, len(text), _CARD))
        for key, text in cards.items()
        if text
    }


def _description(metadata: Metadata) -> bytes:
    """The file's text, or none if there is nothing to say."""
    place, own = metadata.grid.georeference, _own_items(metadata)
    bands = {k: x for k, x in enumerate(metadata.bands, 1) if x.name or x.calibration != Band().calibration}
    if not (place or own or bands):
        return b""
    from xml.etree.ElementTree import Element, SubElement, tostring

    root, system = Element("PAMDataset"), place.crs.to_wkt() if place and place.crs else ""
    if place and place.transform:
        SubElement(root, "SRS").text = system
        SubElement(root, "GeoTransform").text = ", ".join(map(str, place.transform.to_gdal()))
    if place and place.gcps:
        points = SubElement(root, "GCPList", Projection=system)
        for one in place.gcps:
            values = {"Pixel": one.col, "Line": one.row, "X": one.x, "Y": one.y, "Z": one.z or 0}
            SubElement(points, "GCP", {key: str(value) for key, value in values.items()})
    domains = {"": {"CREATOR": SOFTWARE}, "RPC": place and place.rpcs and place.rpcs.to_gdal(), SOFTWARE: own}
    for domain, items in domains.items():
        if items:
            group = SubElement(root, "Metadata", domain=domain)
            for key, text in items.items():
                SubElement(group, "MDI", key=key).text = text
    for number, band in bands.items():
        element = SubElement(root, "PAMRasterBand", band=str(number))
        stated = {"Description": band.name, "UnitType": band.unit, "Scale": band.scale, "Offset": band.offset}
        for key, value in stated.items():
            SubElement(element, key).text = str(value)
    return tostring(root, "unicode").encode()
