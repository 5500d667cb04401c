"""FITS files, through astropy. Rows are in the file's order, as astropy gives them."""

import functools
import gzip
import math
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.extras import require
from tiepoint.core.image import Image
from tiepoint.core.metadata import Band, Metadata, PixelGrid
from tiepoint.formats.access import PathLike, blaming_input, unchecked, writing
from tiepoint.formats.authorship import SOFTWARE
from tiepoint.formats.image.auxiliary import accompanying
from tiepoint.formats.image.fill import write_marked
from tiepoint.formats.image.kinds import unknown_kind
from tiepoint.formats.image.limits import check_size
from tiepoint.formats.image.pixels import Computed, Pixels, is_huge, strips_of
from tiepoint.formats.image.source import ImageSource
from tiepoint.formats.image.wcs import is_of_the_grid, match_further_axes

_BLOCK = 2880  # bytes
_TYPES = {8: "u1", 16: "i2", 32: "i4", 64: "i8", -32: "f4", -64: "f8"}
_SPECTRAL = ("FREQ", "ENER", "WAVN", "VRAD", "WAVE", "VOPT", "ZOPT", "AWAV", "VELO", "BETA", "STOK")
# They describe the storage or the old pixels, and are written anew or not at all.
_STALE = (
    "BSCALE",
    "BZERO",
    "BLANK",
    "BUNIT",
    "CHECKSUM",
    "DATASUM",
    "DATAMIN",
    "DATAMAX",
    "INHERIT",
    "EXTEND",
)


def read(file: BinaryIO, name: str, _kind: str) -> list[ImageSource]:
    """A series for each image among the file's units."""
    if (packed := file.read(2) == b"\x1f\x8b") and not _unpacked(name, 9) == b"SIMPLE  =":
        raise unknown_kind()
    with _astropy() as fits:
        stream = (gzip.open if packed else open)(name, "rb")
        weakref.finalize(lock := _Lock(), stream.close)
        units = fits.open(
            stream, memmap=False, do_not_scale_image_data=True, uint=False, lazy_load_hdus=False
        )
        images = [unit for unit in units if unit.is_image and len(unit.shape) >= 2 and all(unit.shape)]
        if not images:
            raise TiepointError("it holds no image")
        length = math.inf if packed else file.seek(0, 2)
        return [_series(unit, units[0].header, name, lock, length) for unit in images]


def check(source: ImageSource, _path: PathLike) -> None:
    """Refuses what FITS has no place for."""
    require("astropy")
    source.metadata.grid.check_known()
    if source.metadata.indexed or (source.header.alpha and source.metadata.alpha != "mask"):
        raise TiepointError("FITS cannot hold a palette or transparency; use .tif")
    if source.metadata.grid.georeference:
        raise TiepointError("FITS cannot hold map coordinates; use .tif")
    if (
        source.metadata.grid.pixel_size
        or source.metadata.z_step
        or any(x.name for x in source.metadata.bands)
    ):
        raise TiepointError("FITS cannot hold a specimen's pixel size or the names of bands; use .tif")
    if len({band.calibration for band in source.metadata.bands}) > 1:
        raise TiepointError("FITS cannot hold bands of different scales or units; use .tif")


def write(source: ImageSource, path: PathLike) -> None:
    """Each series is a unit, with its bands as a further axis. Fill is NaN, or among integers BLANK."""
    source, dtype = source.with_alpha_as_fill().without_band_axis().unfolded(), source.dtype
    if source.header.pixels.ndim == 3 and not source.lengths:
        source = source.describing(folded=("C", (source.header.bands,))).unfolded()
    if source.header.bands > 1:
        raise TiepointError("FITS cannot hold a stack of colour images; use .tif")
    if dtype.kind == "f" and source.header.nodata is not None:  # only NaN can say so

        def derive(pixels: np.ndarray, covered: np.ndarray, stated: ImageSource = source) -> Any:
            return pixels, stated.valid(pixels, covered)

        source = source.derived(derive, nodata=None)
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else ()
    with accompanying(Metadata(), path), writing(path) as file:
        write_marked(source, ends, file, functools.partial(_write_units, file))


class _Lock:
    """Lives as long as a file's planes may be read."""

    def __init__(self) -> None:
        self.held = threading.Lock()


def _unpacked(name: str, count: int) -> bytes:
    with gzip.open(name) as file:
        return file.read(count)


@contextmanager
def _astropy() -> Iterator[Any]:
    fits = require("astropy.io.fits")
    with warnings.catch_warnings(action="ignore"):  # of cards that it mends, and of damage that we name
        yield fits


@unchecked()
def _series(unit: Any, primary: Any, name: str, lock: _Lock, length: float) -> ImageSource:
    header, (*leading, height, width) = unit.header.copy(), unit.shape
    if header.get("INHERIT") or not primary.get("NAXIS"):  # a header alone describes the whole observation
        shared = [card for card in primary.cards if card.keyword not in ("BSCALE", "BZERO", "BLANK")]
        header.extend(shared, strip=True, unique=True)
    stored, blank = np.dtype(_TYPES[header["BITPIX"]]), header.get("BLANK")
    compressed = isinstance(unit, require("astropy.io.fits").CompImageHDU)
    if not compressed and unit.fileinfo()["datLoc"] + math.prod(unit.shape) * stored.itemsize > length:
        raise TiepointError("the file is truncated")
    dtype, scale, offset = stored, float(header.get("BSCALE", 1)), float(header.get("BZERO", 0))
    if stored.kind != "f" and (scale, offset) == (1, _zero_of(other := _other_sign(stored))):
        dtype, blank, offset = other, None if blank is None else blank + _zero_of(other), 0.0

    def window(index: tuple[Any, ...], rows: slice, columns: slice) -> np.ndarray:
        with blaming_input(name, "image"), lock.held, _astropy():
            values = unit.section[(*index, rows, slice(0, width))][:, columns].astype(stored)
        return values if dtype == stored else _flipped(values).view(dtype)

    def plane(number: int) -> Pixels:
        index = tuple(map(int, np.unravel_index(number, leading)))
        pixels = Computed(functools.partial(window, index), (height, width), dtype)
        return pixels if is_huge((height, width)) else pixels[:, :]

    if compressed or length == math.inf:  # the file's length proves nothing
        check_size((width, height), stored.itemsize)
    kept = [(len(unit.shape) - k, count) for k, count in enumerate(leading) if count > 1]
    colours = [str(header.get(f"CTYPE{axis}", ""))[:4] in _SPECTRAL for axis, _ in kept]
    colours = [True] if [count for _, count in kept] == [3] and "CTYPE3" not in header else colours
    others = iter("TZQ" + "Q" * len(kept))
    axes = "".join(
        "C" if colour and True not in colours[:k] else next(others) for k, colour in enumerate(colours)
    )
    band = Band(unit=str(header.get("BUNIT", "")), scale=scale, offset=offset)
    header.strip()
    cards = [card for card in header.cards if card.keyword not in _STALE]
    wcs, rest = (
        "".join(x.image for x in cards if is_of_the_grid(x.keyword) == side) for side in (True, False)
    )
    tables = any(key.startswith(("CPDIS", "D2IMDIS")) for key in header)
    grid = PixelGrid(wcs=wcs, unread="its WCS has tables of distortions, which are not copied" * tables)
    metadata = Metadata(grid, (band,), dialect="fits", notes={"header": rest, "axes": tuple(leading)})
    nodata = float(blank) if blank is not None and stored.kind != "f" else None
    like = Image(np.zeros((1, 1), dtype), name=name, nodata=nodata, metadata=metadata)
    return ImageSource(plane, (width, height), like, axes, tuple(count for _, count in kept))


def _write_units(file: BinaryIO, source: ImageSource) -> None:
    own = source.dtype
    dtype = np.dtype("f4" if own.str[1:] == "f2" else "u1" if own.kind == "b" else own.str[1:])
    stored = dtype if dtype.str[1:] in _TYPES.values() else _other_sign(dtype)
    for number, one in enumerate(source.split()):
        file.write(_header(one, dtype, stored, number))
        for plane in map(one.plane, range(one.count)):
            for rows in strips_of(plane):
                values = plane[rows, :].astype(dtype, copy=False)
                values = values if dtype == stored else _flipped(values).view(stored)
                file.write(np.ascontiguousarray(values, stored.newbyteorder(">")).data)
        file.write(bytes(-file.tell() % _BLOCK))


def _header(source: ImageSource, dtype: np.dtype, stored: np.dtype, number: int) -> bytes:
    metadata, nodata, zero = source.metadata, source.header.nodata, 0 if dtype == stored else _zero_of(dtype)
    notes = metadata.notes if metadata.dialect == "fits" else {}
    axes = notes.get("axes", ())  # with those of length 1, which the WCS may count
    shape = (*(axes if math.prod(axes) == source.count else source.lengths), *source.shape[:2])
    bits = next(bits for bits, kind in _TYPES.items() if kind == stored.str[1:])
    band = metadata.bands[0] if metadata.bands else Band()
    cards: dict[str, Any] = {"XTENSION": "IMAGE"} if number else {"SIMPLE": True}
    cards |= {"BITPIX": bits, "NAXIS": len(shape), **{f"NAXIS{k}": n for k, n in enumerate(shape[::-1], 1)}}
    cards |= {"PCOUNT": 0, "GCOUNT": 1} if number else {"EXTEND": True}
    if (band.scale, band.offset, zero) != (1, 0, 0):
        cards |= {"BSCALE": _whole(band.scale), "BZERO": _whole(band.offset + band.scale * zero)}
    if nodata is not None and dtype.kind != "f":
        cards["BLANK"] = int(nodata) - zero
    with _astropy() as fits:
        header = fits.Header(cards | ({"BUNIT": band.unit} if band.unit and band.unit.isascii() else {}))
        header.extend(
            fits.Header.fromstring(notes.get("header", "") + metadata.grid.wcs), strip=False, end=True
        )
        match_further_axes(header)
        if header.get("CREATOR", SOFTWARE) != SOFTWARE:
            header.add_history(f"First written by {header['CREATOR']}")
        header["CREATOR"] = SOFTWARE
        return header.tostring().encode("ascii", "replace")


def _whole(value: float) -> float:
    return int(value) if value == int(value) else value


def _other_sign(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"{'u' if dtype.kind == 'i' else 'i'}{dtype.itemsize}")


def _zero_of(dtype: np.dtype) -> int:
    """The BZERO by which FITS stores a type in the one of the other sign."""
    return (1 if dtype.kind == "u" else -1) << (8 * dtype.itemsize - 1)


def _flipped(values: np.ndarray) -> np.ndarray:
    """With the top bit turned, which adds or takes away that BZERO."""
    unsigned = values.view(f"u{values.itemsize}")
    return unsigned ^ unsigned.dtype.type(1 << (8 * values.itemsize - 1))
