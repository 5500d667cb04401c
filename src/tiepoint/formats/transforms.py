"""The JSON file of a transform."""

from collections.abc import Callable
from typing import Any, TypeVar

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, check_output
from tiepoint.formats.headed_json import heading, read_record, write_record
from tiepoint.formats.image.tiff.grid import GRID_TAGS, grid_of

VERSION = 1
_T = TypeVar("_T")


def write_transform(fields: dict[str, Any], path: PathLike) -> None:
    """Writes a transform's fields."""
    check_output(path, (".json",))
    record = heading("Transform", VERSION) | fields
    if not record["wcs"]:
        del record["wcs"]
    write_record(record, path)


def read_transform(path: PathLike, make: Callable[..., _T]) -> _T:
    """What `make` builds from a file's fields. Its refusals are blamed on the file."""
    with read_record(path, "Transform", VERSION) as record:
        tags: Any = {int(code): tuple(tag) for code, tag in record["tags"].items() if int(code) in GRID_TAGS}
        if not isinstance(record["units"], dict) or any(len(tag) != 3 for tag in tags.values()):
            raise TiepointError("its units or tags are not those that 'tiepoint align' saves")
        grid_of(tags, record["units"])
        fields = {key: record[key] for key in ("matrices", "moving_size", "size", "units")}
        return make(tags=tags, wcs=str(record.get("wcs", "")), **fields)
