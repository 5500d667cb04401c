"""An image as a viewer shows it."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from typing import Protocol, TypeAlias

import numpy as np

from tiepoint.core.errors import TiepointError, check_count, check_range
from tiepoint.core.metadata import Metadata
from tiepoint.core.values import Value

_OPAQUE = (1, 255, 65535)  # any type may hold alpha on any of the usual scales
_SAMPLES = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Image(Value):
    """Upright pixels in their own type and depth.

    Attributes:
        pixels: (H, W) or (H, W, C): the bands, then any alpha. Three or four bands start with RGB.
        orientation: the EXIF orientation (1 to 8) that was applied to the stored pixels.
        name: the file that it came from, or "".
        alpha: the last channel is opacity. Unless said, that holds for the second of two channels or the
            fourth of four if it is mostly either clear or fully opaque, as no measured band is.
        nodata: a pixel that has this value in every band holds no data.
        band: the one band, from 0, in which features are found. `None` blends them.
        focal: the focal length in pixels, if the file states it.
        profile: the file's ICC colour profile, which a written copy keeps.
        metadata: what else the file says: calibration, georeferencing, the bands' names and so on.
    """

    pixels: np.ndarray
    orientation: int = 1
    name: str = ""
    _: KW_ONLY
    alpha: bool = None  # type: ignore[assignment]
    nodata: float | None = None
    band: int | None = None
    focal: float | None = None
    profile: bytes | None = None
    metadata: Metadata = Metadata()  # noqa: RUF009

    def __post_init__(self) -> None:
        try:
            pixels = np.asarray(self.pixels)
        except ValueError as error:
            raise TiepointError("an image's rows must all have one length") from error
        if pixels.dtype.kind not in "buif":
            kind = pixels.dtype if isinstance(self.pixels, np.ndarray) else type(self.pixels).__name__
            raise TiepointError(f"an image must be a path or an array of real numbers, not {kind}")
        if pixels.ndim not in (2, 3):
            raise TiepointError(f"an image must have shape (H, W) or (H, W, C), not {pixels.shape}")
        if pixels.size == 0:
            raise TiepointError(f"the image has no pixels: its shape is {pixels.shape}")
        channels = math.prod(pixels.shape[2:])
        if self.alpha is None and channels > 4 and channels >= min(pixels.shape[:2]):
            raise TiepointError(f"an image must have shape (H, W, C), with channels last, not {pixels.shape}")
        if self.alpha and channels == 1:
            raise TiepointError("an image of one channel has no room for alpha")
        alpha = _ends_in_opacity(pixels) if self.alpha is None else bool(self.alpha)
        if self.alpha is None and not alpha and channels in (2, 4):
            self._set(metadata=replace(self.metadata, alpha="unstated"))
        self._set(pixels=pixels, alpha=alpha)
        if self.nodata is not None and not isinstance(self.nodata, numbers.Real):
            raise TiepointError(f"nodata must be a number, not {self.nodata!r}")
        if self.focal is not None:
            check_range("focal", self.focal, 0, above=True)
        if self.band is not None:
            check_count("band", self.band, 0)
            if self.band >= self.bands:
                raise TiepointError(f"there is no band {self.band}: they count from 0 to {self.bands - 1}")

    @property
    def bands(self) -> int:
        """How many channels there are besides alpha."""
        return math.prod(self.pixels.shape[2:]) - self.alpha

    def valid(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """(H, W) bool, or a window of it: the pixels that are not transparent, NaN, infinite or `nodata`."""
        pixels = np.atleast_3d(self.pixels)[rows, columns]
        valid = pixels[..., -1] > 0 if self.alpha else np.ones(pixels.shape[:2], bool)
        bands = [pixels[..., k] for k in (range(self.bands) if self.band is None else [self.band])]
        if pixels.dtype.kind == "f":
            valid &= np.all([np.isfinite(band) for band in bands], axis=0)
        if self.nodata is not None:
            with np.errstate(over="ignore"):  # a Python float is compared at the pixels' own precision
                valid &= np.any([band != float(self.nodata) for band in bands], axis=0)
        return valid

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype, copy=copy)

    def __repr__(self) -> str:
        name = f"{self.name!r}, " if self.name else ""
        return f"Image({name}shape {self.pixels.shape}, {self.pixels.dtype})"


def _ends_in_opacity(pixels: np.ndarray) -> bool:
    if pixels.shape[2:] not in ((2,), (4,)):
        return False
    step = math.isqrt(pixels[..., 0].size // _SAMPLES) | 1
    last = pixels[::step, ::step, -1]
    if not (last := last[last != 0]).size:  # the samples may have missed a small figure
        last = pixels[..., -1][pixels[..., -1] != 0]
    return bool(last.size and last.max() in _OPAQUE and last.min() > 0 and (last == last.max()).mean() > 0.5)


class Opened(Protocol):
    """An `ImageSource`, to the layers below it."""

    def image(self) -> Image: ...


ImageLike: TypeAlias = str | PathLike[str] | np.ndarray | Image | Opened
