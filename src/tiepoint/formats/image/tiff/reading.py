"""A TIFF file's series as sources, whose planes are read when they are asked for."""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
import tifffile

from tiepoint.core.errors import TiepointError
from tiepoint.core.georeference import tags_of
from tiepoint.core.image import Image
from tiepoint.core.metadata import Metadata
from tiepoint.formats.access import blaming_input, unchecked
from tiepoint.formats.image.decoding import kept_profile
from tiepoint.formats.image.exif import CAMERA_TAGS, exif_of_tiff, focal_of, orientation_of, upright
from tiepoint.formats.image.limits import check_size
from tiepoint.formats.image.pixels import Computed, Pixels, holds, is_huge, mapped
from tiepoint.formats.image.sidecars import TURNED, Dataset, masked
from tiepoint.formats.image.source import ImageSource
from tiepoint.formats.image.tiff import gdal
from tiepoint.formats.image.tiff.colours import Colours
from tiepoint.formats.image.tiff.grid import GRID_TAGS, grid_of
from tiepoint.formats.image.tiff.series import Series, mask_page, series_of
from tiepoint.formats.image.tiff.windows import TiffWindows

PROFILE_TAG = 34675


def read(file: BinaryIO, name: str, _kind: str) -> list[ImageSource]:
    """The file stays open for as long as one of its series is in use."""
    with contextlib.ExitStack() as on_failure, unchecked():
        tiff = on_failure.enter_context(tifffile.TiffFile(name))
        if not tiff.pages:
            raise TiepointError("the file is truncated")
        if tiff.pages.first.is_reduced:
            raise TiepointError(
                "its first page is only a preview, as in a camera's raw file; convert it first"
            )
        _check_page(tiff.pages.first)
        tiff.filehandle.set_lock(True)
        exif = exif_of_tiff(file) if any(code in tiff.pages.first.tags for code in CAMERA_TAGS) else b""
        opened = _OpenTiff(tiff, name, exif)
        sources = [opened.source(series, k == 0) for k, series in enumerate(series_of(tiff))]
        weakref.finalize(opened, on_failure.pop_all().close)
        return sources


@dataclass(frozen=True, eq=False)
class _OpenTiff:
    tiff: Any
    name: str
    exif: bytes

    def source(self, series: Series, first: bool) -> ImageSource:
        _check_page(page := series.page)
        colours, single = Colours.of(page, self.tiff.is_imagej), not series.lengths
        shape = (
            series.whole.shape if series.whole else (page.imagelength, page.imagewidth, page.samplesperpixel)
        )
        like = colours.converted(
            np.zeros((1, 1, shape[2])[: 2 + (shape[2] > 1)], page.dtype.newbyteorder("="))
        )
        header = self._header(series, colours, like)
        turn, size = functools.partial(upright, orientation=header.orientation), (shape[1], shape[0])
        absent = _absent_blocks(page) if single and not series.whole else None

        def shown(pixels: Pixels) -> Pixels:
            if header.orientation == 1:
                return pixels
            check_size(size, like.nbytes, self.name)
            return np.ascontiguousarray(turn(pixels[:, :]))

        def plane(number: int) -> Pixels:
            pixels = mapped(colours.converted, self._samples(series, number))
            if absent is not None and header.nodata is not None:
                fill = np.full_like(like, header.nodata)
                pixels = mapped(lambda values, gone: np.where(gone.T, fill.T, values.T).T, pixels, absent)
            return shown(pixels)

        planes = functools.cache(plane) if single else plane  # a lone image is both matched and moved
        source = ImageSource(
            planes, size[:: -1 if header.orientation >= 5 else 1], header, series.axes, series.lengths
        )
        if single and not header.alpha:
            if first and (mask := mask_page(self.tiff)):
                _check_page(mask)
                return masked(source, shown(self._samples(Series(mask, [mask]), 0)))
            if absent is not None and header.nodata is None:
                return masked(source, shown(mapped(np.logical_not, absent)))
        return source

    def _header(self, series: Series, colours: Colours, like: np.ndarray) -> Image:
        page, first = series.page, self.tiff.pages.first
        exif = page.tags.valueof("ExifTag")
        exif = (exif if isinstance(exif, dict) else {}) | {"Orientation": page.tags.valueof("Orientation")}
        shared = tags_of(first, GRID_TAGS) if page is not first and page.shape == first.shape else {}
        grid = grid_of({**shared, **tags_of(page, GRID_TAGS)}, series.units)
        if grid.georeference and orientation_of(exif) != 1:
            grid = replace(grid, unread=TURNED)
        described = series.described
        if not described and (text := page.tags.valueof(gdal.METADATA_TAG)):
            described = gdal.described(text, page.samplesperpixel)
            if colours.alpha is not None and described:
                described["bands"] = tuple(x for k, x in enumerate(described["bands"]) if k != colours.alpha)
        storage = {"compressed": page.compression != 1, "tiled": page.is_tiled, "overviews": series.overviews}
        return Image(
            like,
            orientation_of(exif),
            self.name,
            alpha=colours.alpha is not None,
            nodata=_nodata(
                page.tags.valueof(gdal.NODATA_TAG, first.tags.valueof(gdal.NODATA_TAG)), like.dtype
            ),
            focal=focal_of(exif, (page.imagewidth, page.imagelength)),
            profile=kept_profile(page.tags.valueof(PROFILE_TAG)),
            metadata=Metadata(grid, exif=self.exif, **described, **colours.metadata(), **storage),
        )

    def _samples(self, series: Series, number: int) -> Pixels:
        """(H, W) or (H, W, samples), as stored, in this machine's byte order."""
        first, size = series.page, (series.page.imagewidth, series.page.imagelength)
        dtype = first.dtype.newbyteorder("=")
        with blaming_input(self.name, "image"), self.tiff.filehandle.lock, unchecked():
            if first.compression == tifffile.COMPRESSION.LERC and (dtype.kind == "f" or first.extrasamples):
                return self._unpacked_by_gdal(series)
            if series.whole:
                check_size(series.whole.shape[1::-1], series.whole.shape[2] * dtype.itemsize)
                return np.ascontiguousarray(series.whole.asarray(), dtype)
            if series.offset is None:
                if (page := series.planes[number]) is None:
                    raise TiepointError(f"its plane {number} is missing")
                page = page.aspage() if is_huge(size) else page  # a mere frame repeats the first one's tags
                if (page.shape, page.dtype) != (first.shape, first.dtype):
                    raise TiepointError(f"its plane {number} differs from the first in size or type")
                _check_whole(page)
                if is_huge(size):
                    _check_page(page)
                    return TiffWindows(self.name, page, functools.partial(self._decoded, page, page.asarray))
        if series.offset is None:
            return self._decoded(first, page.asarray)
        # ImageJ's large stacks have one directory, with all planes after it.
        start, order = series.offset + number * first.nbytes, dtype.newbyteorder(self.tiff.byteorder)
        return self._decoded(first, lambda: self.tiff.filehandle.read_array(order, first.size, start))

    def _decoded(self, like: Any, decode: Callable[[], np.ndarray]) -> np.ndarray:
        """All the samples of a plane that is stored like a page."""
        dtype = like.dtype.newbyteorder("=")
        with blaming_input(self.name, "image"), self.tiff.filehandle.lock, unchecked():
            check_size((like.imagewidth, like.imagelength), like.samplesperpixel * dtype.itemsize)
            stored = decode().reshape(like.shape)
            stored = stored.transpose([like.axes.index(axis) for axis in "YXS" if axis in like.axes])
            return np.ascontiguousarray(stored, dtype)

    def _unpacked_by_gdal(self, series: Series) -> Pixels:
        """LERC keeps NaN and alpha in a mask of its own, which tifffile drops."""
        if series.lengths or series.page.index:
            raise TiepointError("it is a stack compressed by LERC, whose masks cannot be read")
        pixels = Dataset(self.name).samples()
        pixels = pixels if pixels.shape[2] > 1 else mapped(lambda values: values[..., 0], pixels)
        return pixels if is_huge(pixels.shape[:2]) else pixels[:, :]


def _nodata(text: Any, dtype: np.dtype) -> float | None:
    try:
        value = float(text.replace(",", "."))
    except (AttributeError, ValueError):
        return None
    return value if holds(dtype, value) else None


def _absent_blocks(page: Any) -> Pixels | None:
    """(H, W) bool, the pixels of the tiles or strips that a sparse file omits; `None` if it has them all."""
    if all(page.databytecounts):
        return None
    height, width = page.imagelength, page.imagewidth
    tall, wide = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    absent = (np.reshape(page.databytecounts, (-1, -(-height // tall), -(-width // wide))) == 0).all(0)

    def window(rows: slice, columns: slice) -> np.ndarray:
        return absent[np.arange(rows.start, rows.stop) // tall][
            :, np.arange(columns.start, columns.stop) // wide
        ]

    return Computed(window, (height, width), np.dtype(bool))


def _check_page(page: Any) -> None:
    """Refuses a page that could not be read even in windows."""
    if page.dtype is None or page.dtype.kind not in "buif":
        raise TiepointError(f"its samples are of a type that is not supported: {page.dtype or 'mixed'}")
    if page.imagedepth > 1:
        raise TiepointError(f"it is a volume of shape {page.shape}; pass a slice of it as an array")
    if not page.size:
        raise TiepointError("it has no pixels")
    pixel_bytes = page.samplesperpixel * page.dtype.itemsize
    if page.is_tiled:
        check_size((page.tilewidth, page.tilelength), pixel_bytes)
    few = len(page.dataoffsets) < math.prod(page.chunked) and sum(page.databytecounts) < page.nbytes
    if few or (not page.is_tiled and len(page.dataoffsets) == 1 and not page.is_final):
        check_size((page.imagewidth, page.imagelength), pixel_bytes)
    if few:
        raise TiepointError("the file is damaged: it has too few strips or tiles for its size")
    _check_whole(page)


def _check_whole(page: Any) -> None:
    """Refuses a page whose data would end beyond its file."""
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise TiepointError("the file is truncated")
