"""Carrying a raster onto another grid, and delivering the result to memory or to a file."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats import rasters
from tiepoint.formats.access import PathLike, check_output, quoted
from tiepoint.formats.camera_tags import CameraTags
from tiepoint.formats.images import IMAGE_SUFFIXES
from tiepoint.formats.raster_writing import check_fits, write_raster
from tiepoint.formats.rasters import GRID_TAGS, UNITS, Raster, open_raster
from tiepoint.formats.tiffs import NODATA_TAG
from tiepoint.formats.transforms import Transform
from tiepoint.formats.windows import Pixels
from tiepoint.geometry.algebra import transfer
from tiepoint.imaging.warp import check_memory, checked_size, states_alpha, warped

_EVEN = 1.1  # the most that one side of a frame may grow, against another


def onto(reference: Raster, moving: Raster, matrices: Any) -> Transform:
    """The transform that puts `moving` on the grid of `reference`."""
    tags = {code: tag for code, tag in reference.tags.items() if code in GRID_TAGS}
    units = {key: value for key, value in reference.style.get("metadata", {}).items() if key in UNITS}
    return Transform(matrices=matrices, moving_size=moving.size, size=reference.size, tags=tags, units=units)


def transformed(raster: Raster, transform: Transform, interpolation: str) -> Raster:
    """A raster under a transform. Its pixels are computed when they are read."""
    if raster.size != transform.moving_size:
        sizes = (*transform.moving_size, *raster.size)
        raise TiepointError("the transform is for images of {} × {}, not {} × {}".format(*sizes))
    count = len(transform.matrices)
    frames = raster.frames(alone=True) if count > 1 else np.arange(raster.count)[None]
    if len(frames) != count:
        raise TiepointError(f"the transform is for a stack of {count} frames, not {len(frames)}")
    matrices = transform.matrices[np.argsort(frames, axis=None) // frames.shape[1]]

    def resample(number: int, size: tuple[int, int], **options: Any) -> Pixels:
        return warped(raster.plane(number), matrices[number], size, **options)

    return regridded(raster, resample, transform, interpolation)


def regridded(raster: Raster, resample: Callable[..., Pixels], grid: Transform, interpolation: str) -> Raster:
    """A raster on a transform's grid, with `resample(plane number, shape, **options)` for its planes."""
    size, nodata = checked_size(grid.size[::-1]), raster.like.nodata
    if raster.dtype.kind == "f" and "nan" in str(raster.tags.get(NODATA_TAG)).lower():
        nodata = math.nan
    premultiplied = 1 in (raster.style.get("extrasamples") or ())
    alpha = states_alpha(raster.like) and not premultiplied
    options: dict[str, Any] = {"nodata": nodata, "alpha": alpha}
    options["interpolation"] = "nearest" if raster.labels else interpolation
    metadata = {key: value for key, value in raster.style.get("metadata", {}).items() if key not in UNITS}
    return replace(
        raster,
        plane=lambda number: resample(number, size, **options),
        shape=size + raster.shape[2:],
        tags={**{code: tag for code, tag in raster.tags.items() if code not in GRID_TAGS}, **grid.tags},
        style={**raster.style, "metadata": metadata | grid.units},
        camera=_camera_tags(raster, grid),
    )


def _camera_tags(raster: Raster, grid: Transform) -> CameraTags | None:
    """Those of a photograph's file. A focal length holds only if the frame is scaled about evenly."""
    if raster.lengths or not (tags := CameraTags.read(raster.like.name)):
        return None
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * raster.size
    with np.errstate(all="ignore"):
        moved = transfer(grid.matrices[0], corners)
    scales = np.hypot(*np.diff(moved, axis=0).T) / np.hypot(*np.diff(corners, axis=0).T)
    if not scales.max() < _EVEN * scales.min():
        return tags.without_focal()
    return tags.scaled(float(scales.mean()), raster.size, grid.size)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[Any]) -> None:
    """Refuses, before any work, outputs that are inputs, are the same file, or could not be written."""
    files, seen = [x.name if isinstance(x, Image) else x for x in inputs], set()
    for output in outputs:
        if output is not None:
            check_output(output, IMAGE_SUFFIXES, files)
            if (path := Path(output).resolve()) in seen:
                raise TiepointError(f"cannot write {quoted(output)}: several images would go there")
            seen.add(path)


def open_for(image: ImageLike, output: PathLike | None) -> Raster:
    """A raster, if the output's format can hold its like."""
    raster = open_raster(image)
    if output is not None:
        check_fits(raster, output)
    return raster


def deliver(raster: Raster, output: PathLike | None) -> np.ndarray | None:
    """The pixels, after writing them to any output. A huge result that has a file is never held in memory."""
    if output is not None and raster.count * math.prod(raster.size) > rasters.HUGE:
        write_raster(raster, output)
        return None
    check_memory(raster.lengths + raster.shape, raster.dtype, raster.size)
    pixels = raster.array()
    if output is not None:
        write_raster(replace(raster, plane=pixels.reshape(-1, *raster.shape).__getitem__), output)
    return pixels
