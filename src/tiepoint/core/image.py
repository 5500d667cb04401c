"""An image as a viewer shows it."""

from dataclasses import dataclass
from os import PathLike
from typing import TypeAlias

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.values import Value


@dataclass(frozen=True, eq=False, repr=False)
class Image(Value):
    """Upright pixels in their own type and depth.

    Attributes:
        pixels: (H, W) or (H, W, C). Two channels are grey and alpha, three RGB, four RGB and alpha.
        orientation: the EXIF orientation (1 to 8) that was applied to the stored pixels.
        name: the file that it came from, or "".
    """

    pixels: np.ndarray
    orientation: int = 1
    name: str = ""

    def __post_init__(self) -> None:
        try:
            pixels = np.asarray(self.pixels)
        except ValueError as error:
            raise TiepointError("an image's rows must all have one length") from error
        if pixels.dtype.kind not in "buif":
            raise TiepointError(f"an image must be a path or an array of real numbers, not {pixels.dtype}")
        if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and not 1 <= pixels.shape[2] <= 4):
            raise TiepointError(
                f"an image must have shape (H, W) or (H, W, C) with 1 to 4 channels, not {pixels.shape}"
            )
        if pixels.size == 0:
            raise TiepointError(f"the image has no pixels: its shape is {pixels.shape}")
        self._set(pixels=pixels)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype, copy=copy)

    def __repr__(self) -> str:
        name = f"{self.name!r}, " if self.name else ""
        return f"Image({name}shape {self.pixels.shape}, {self.pixels.dtype})"


ImageLike: TypeAlias = str | PathLike[str] | np.ndarray | Image
