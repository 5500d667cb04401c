"""A solved alignment, and its JSON file."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError, check_count
from tiepoint.core.georeference import Tags
from tiepoint.core.metadata import PixelGrid
from tiepoint.core.values import Value, checked_array
from tiepoint.formats.access import (
    PathLike,
    check_output,
    check_version,
    reading,
    text_of,
    unchecked,
    writing,
)
from tiepoint.formats.image.tiff.grid import GRID_TAGS, grid_of, tags_for, units_for

VERSION = 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Transform(Value):
    """How to put images of one size onto a reference's grid. `align` takes it in place of the reference.

    Attributes:
        matrices: (N, 3, 3), from the moving image's pixels to the reference's; one for each frame of a stack.
        moving_size, size: width and height of the moving image and of the reference.
        tags: the reference's resolution and GeoTIFF tags.
        units: the reference's pixel size, as ImageJ or OME state it.
        wcs: the cards of the reference's FITS header that place it in the sky.
    """

    matrices: np.ndarray
    moving_size: tuple[int, int]
    size: tuple[int, int]
    tags: Tags = field(default_factory=dict)
    units: dict[str, Any] = field(default_factory=dict)
    wcs: str = ""

    @classmethod
    def onto(cls, grid: PixelGrid, **fields: Any) -> "Transform":
        """With the tags, units and WCS of a reference's grid."""
        return cls(tags=tags_for(grid), units=units_for(grid), wcs=grid.wcs, **fields)

    @property
    def grid(self) -> PixelGrid:
        """The reference's pixel size and coordinates."""
        return replace(grid_of(self.tags, self.units), wcs=self.wcs)

    def __post_init__(self) -> None:
        self._set(matrices=checked_array("matrices", self.matrices, (None, 3, 3), np.float64))
        check_count("the number of matrices", len(self.matrices))
        for name in "moving_size", "size":
            width, height = checked_array(name, getattr(self, name), (2,), np.int64).tolist()
            self._set(**{name: (width, height)})

    def __repr__(self) -> str:
        frames = f", {len(self.matrices)} frames" if len(self.matrices) > 1 else ""
        return "Transform({} × {} onto {} × {}{})".format(*self.moving_size, *self.size, frames)

    def save(self, path: PathLike) -> None:
        """Writes a .json file, which `Transform.load` reads."""
        check_output(path, (".json",))
        record = {
            "format": "tiepoint",
            "version": VERSION,
            "type": "Transform",
            "matrices": self.matrices.tolist(),
            "moving_size": self.moving_size,
            "size": self.size,
            "tags": self.tags,
            "units": self.units,
        } | ({"wcs": self.wcs} if self.wcs else {})
        with writing(path) as file:
            file.write(json.dumps(record, default=np.ndarray.tolist).encode() + b"\n")

    @classmethod
    def load(cls, path: PathLike) -> "Transform":
        """The transform that `save` wrote."""
        with reading(path, "transform") as file, unchecked():
            record = json.loads(text_of(file))
            if not isinstance(record, dict) or record.get("type") != "Transform":
                raise TiepointError("it is not a transform that 'tiepoint align' saved")
            check_version(record["version"], VERSION)
            tags: Any = {
                int(code): tuple(tag) for code, tag in record["tags"].items() if int(code) in GRID_TAGS
            }
            if not isinstance(record["units"], dict) or any(len(tag) != 3 for tag in tags.values()):
                raise TiepointError("its units or tags are not those that 'tiepoint align' saves")
            grid_of(tags, record["units"])
            fields = {key: record[key] for key in ("matrices", "moving_size", "size", "units")}
            return cls(tags=tags, wcs=str(record.get("wcs", "")), **fields)
