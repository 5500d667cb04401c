"""Keeping metadata true of pixels that have been resampled."""

from dataclasses import replace

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.metadata import PixelGrid, Quantity
from tiepoint.core.regridding import Regridding
from tiepoint.formats.image.wcs import moved_wcs


def adopted_grid(reference: PixelGrid, own: PixelGrid, motion: Regridding) -> PixelGrid:
    """A reference's grid, for an image that was put on it. What that does not say follows from its own."""
    if reference.placed:
        own = PixelGrid(own.pixel_size, unread="" if own.wcs or own.georeference else own.unread)
    followed = moved_grid(replace(own, resolution=None), motion)
    place = reference if reference.placed else followed
    size = reference.pixel_size or (None if reference.placed else followed.pixel_size)
    # A resolution for print would take the tags that the pixel size needs.
    resolution = reference.resolution if size == reference.pixel_size else None
    return PixelGrid(size, resolution, place.georeference, place.wcs, followed.unread)


def moved_grid(grid: PixelGrid, motion: Regridding) -> PixelGrid:
    """An image's own grid after a motion. A pixel has a size only if all of them were scaled alike."""
    if grid == PixelGrid() or not np.isfinite(motion.after).all():
        return PixelGrid()
    sizes, scale = grid.pixel_size, motion.scale
    if sizes and sizes[0] != sizes[1] and motion.shift is None:  # a turn would mix the two
        sizes = None
    if sizes and scale:
        sizes = (
            Quantity(sizes[0].value / scale, sizes[0].unit),
            Quantity(sizes[1].value / scale, sizes[1].unit),
        )
    moved = PixelGrid(sizes if scale else None, grid.resolution if scale == 1 else None, unread=grid.unread)
    try:
        georeference = grid.georeference and grid.georeference.moved(motion)
        return replace(moved, georeference=georeference, wcs=grid.wcs and moved_wcs(grid.wcs, motion))
    except TiepointError as error:
        return replace(moved, unread=str(error))
