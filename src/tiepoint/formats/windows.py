"""Pixels that are read a window at a time, so that an image may be larger than memory."""

from typing import Protocol

import numpy as np


class Pixels(Protocol):
    """An (H, W) or (H, W, C) array, or anything that gives windows of one as `pixels[rows, columns]`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, window: tuple[slice, slice], /) -> np.ndarray: ...
