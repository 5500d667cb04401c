"""What GDAL finds beside an image or inside its compression: world files, masks and band settings.

Reading them is left to rasterio. Without it, a file whose pixels would be misread is refused at once, and one
whose place would be lost is refused when that place is needed.
"""

import os
import re
import threading
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.georeference import GeoReference, placement_of, using_rasterio
from tiepoint.core.metadata import Band
from tiepoint.formats.access import blaming_input
from tiepoint.formats.image.auxiliary import AUXILIARY, OF_MEANING, OF_VALUES, with_own_items
from tiepoint.formats.image.exif import upright
from tiepoint.formats.image.pixels import Computed, Pixels, mapped, with_alpha
from tiepoint.formats.image.source import ImageSource

INSIDE = "its own GeoJP2 or GML box"  # what a reader leaves as `unread`, for `with_sidecars` to read
TURNED = "it is turned by an orientation tag, which its georeferencing ignores"


def with_sidecars(source: ImageSource) -> ImageSource:
    """A file's first image, with what the files beside it add."""
    name, single = source.name, not source.lengths
    stem, suffix = os.path.splitext(name)  # noqa: PTH122 (every image pays for this, so no Path is made)
    auxiliary = _beside(name, AUXILIARY)
    said = Path(auxiliary).read_bytes() if auxiliary else b""
    grid = (source := with_own_items(source, said)).metadata.grid
    mask = single and not source.header.alpha and _beside(name, ".msk")
    of_values = mask or (re.search(OF_VALUES, said) and auxiliary)
    world = (suffix[:2] + suffix[-1:] + "w", suffix + "w", ".wld", ".tab", ".rpb", "_rpc.txt")
    sidecar = of_values or (re.search(OF_MEANING, said) and auxiliary) or INSIDE * (grid.unread == INSIDE)
    if not (sidecar or grid.georeference):
        sidecar = _beside(stem, *world) or ""
    if not sidecar:
        return source
    try:
        dataset = Dataset(name)
    except TiepointError as error:
        problem = f"{sidecar if sidecar == INSIDE else repr(Path(str(sidecar)).name)} was not read: {error}"
        if of_values:
            raise TiepointError(problem) from None
        return source.describing(grid=replace(grid, unread=problem))
    source = _described(source, dataset.opened, _beside(stem, ".prj"))
    if not mask:
        return source
    stored, turn = dataset.mask(), source.header.orientation
    return masked(source, stored if turn == 1 else upright(stored[:, :], turn))


def masked(source: ImageSource, mask: Pixels) -> ImageSource:
    """An image with a mask as its alpha channel."""
    header = replace(source.header, pixels=with_alpha(source.header.pixels, np.ones((1, 1))), alpha=True)
    whole = replace(
        source, plane=lambda number: mapped(with_alpha, source.plane(number), mask), header=header
    )
    return whole.describing(alpha="mask")


class Dataset:
    """A file as rasterio reads it, for use on any thread."""

    def __init__(self, name: str) -> None:
        with using_rasterio() as rasterio:
            self.opened = rasterio.open(Path(name).absolute())  # a string might be taken for a URL
        weakref.finalize(self, self.opened.close)
        self._name, self._lock = name, threading.Lock()

    def samples(self) -> Pixels:
        """(H, W, C), the values."""
        shape, dtype = (*self.opened.shape, self.opened.count), np.dtype(self.opened.dtypes[0])
        return Computed(lambda *window: np.dstack(list(self._read(self.opened.read, window))), shape, dtype)

    def mask(self) -> Pixels:
        """(H, W), which pixels hold data in some band."""
        return Computed(
            lambda *window: self._read(self.opened.read_masks, window).any(0),
            self.opened.shape,
            np.dtype(bool),
        )

    def _read(self, read: Any, window: tuple[slice, ...]) -> Any:
        with blaming_input(self._name, "image"), self._lock:
            return read(window=tuple((span.start, span.stop) for span in window))


def _described(source: ImageSource, dataset: Any, projection: str | None) -> ImageSource:
    with using_rasterio() as rasterio:
        placement, grid = placement_of(dataset), source.metadata.grid
        grid = replace(grid, unread=grid.unread.removesuffix(INSIDE))
        if projection and not placement["crs"]:
            placement["crs"] = rasterio.CRS.from_wkt(Path(projection).read_text("latin-1"))
    try:
        if any(placement[key] for key in ("transform", "gcps", "rpcs")):
            grid = replace(grid, georeference=GeoReference.of(**placement))
            grid = grid if source.header.orientation == 1 else replace(grid, unread=TURNED)
    except TiepointError as error:
        grid = replace(grid, unread=str(error))
    if source.lengths:  # GDAL sees only the first page's bands
        return source.describing(grid=grid).with_choices(None, dataset.nodata)
    own = source.metadata.bands or (Band(),) * source.header.bands
    stated = zip(own, dataset.descriptions, dataset.units, dataset.scales, dataset.offsets, strict=False)
    bands = tuple(
        Band(name or "", unit or "", scale, offset, band.notes) for band, name, unit, scale, offset in stated
    )
    return source.describing(grid=grid, bands=bands).with_choices(None, dataset.nodata)


def _beside(stem: str, *endings: str) -> str | None:
    names = (stem + ending for given in endings for ending in (given.lower(), given.upper()))
    return next((name for name in names if os.access(name, os.F_OK)), None)
