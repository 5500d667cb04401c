"""GDAL's auxiliary file, NAME.png.aux.xml, which holds the map coordinates that a picture format cannot."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tiepoint.formats.access import PathLike, writing
from tiepoint.formats.authorship import SOFTWARE
from tiepoint.formats.image.source import ImageSource

_MARK = f'<MDI key="CREATOR">{SOFTWARE}</MDI>'.encode()  # an item, which GDAL keeps when it adds statistics


@contextlib.contextmanager
def accompanying(source: ImageSource, path: PathLike) -> Iterator[None]:
    """Around the writing of a picture. One without coordinates must not inherit those of an earlier one."""
    sidecar = Path(os.fspath(path) + ".aux.xml")
    if source.metadata.grid.georeference:
        text = _description(source)
        with writing(sidecar) as file:
            file.write(text)
            file.flush()  # a full disk shows before the picture is replaced
            yield
    else:
        yield
        with contextlib.suppress(OSError):
            if _MARK in sidecar.read_bytes():
                sidecar.unlink()


def _description(source: ImageSource) -> bytes:
    from xml.etree.ElementTree import Element, SubElement, tostring

    root, place = Element("PAMDataset"), source.metadata.grid.georeference
    assert place is not None
    system = place.crs.to_wkt() if place.crs else ""
    if place.transform:
        SubElement(root, "SRS").text = system
        SubElement(root, "GeoTransform").text = ", ".join(map(str, place.transform.to_gdal()))
    if place.gcps:
        points = SubElement(root, "GCPList", Projection=system)
        for one in place.gcps:
            values = {"Pixel": one.col, "Line": one.row, "X": one.x, "Y": one.y, "Z": one.z or 0}
            SubElement(points, "GCP", {key: str(value) for key, value in values.items()})
    for domain, items in ("", {"CREATOR": SOFTWARE}), ("RPC", place.rpcs.to_gdal() if place.rpcs else {}):
        group = SubElement(root, "Metadata", domain=domain)
        for key, text in items.items():
            SubElement(group, "MDI", key=key).text = text
    for number, band in enumerate(source.metadata.bands, 1):
        own = SubElement(root, "PAMRasterBand", band=str(number))
        stated = {"Description": band.name, "UnitType": band.unit, "Scale": band.scale, "Offset": band.offset}
        for key, value in stated.items():
            SubElement(own, key).text = str(value)
    return tostring(root, "unicode").encode()
