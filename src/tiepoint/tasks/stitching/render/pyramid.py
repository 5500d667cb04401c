"""Rectangles of an endless grid, and the steps of Burt and Adelson's pyramid on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Raster:
    """(..., H, W) `values` that start at `top` and `left`. With `wraps`, they repeat to either side."""

    values: np.ndarray
    top: int
    left: int
    wraps: bool = False

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Top, left, height and width."""
        return self.top, self.left, self.values.shape[-2], self.values.shape[-1]

    def holding(self, values: np.ndarray) -> "Raster":
        """Other values in the same place."""
        return Raster(values, self.top, self.left, self.wraps)

    def window(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        """A copy of any rectangle, with zeros outside the raster."""
        values = np.zeros((*self.values.shape[:-2], height, width), self.values.dtype)
        for own, other in self._meetings(top, left, height, width):
            values[other] = self.values[own]
        return values

    def add(self, other: "Raster") -> None:
        """Adds another raster, where the two meet."""
        for own, theirs in self._meetings(*other.box):
            self.values[own] += other.values[theirs]

    def paste(self, other: "Raster", where: np.ndarray) -> None:
        """Takes over another raster's values under its (H, W) mask."""
        for own, theirs in self._meetings(*other.box):
            np.copyto(self.values[own], other.values[theirs], where=where[theirs])

    def reduced(self) -> "Raster":
        """Blurred by the binomial (1 4 6 4 1) and halved, and grown to hold all that the blur spreads."""
        top, left, height, width = self.box
        y, x = (top - 1) // 2, (left - 1) // 2
        rows, columns = (top + height + 1) // 2 + 1 - y, (left + width + 1) // 2 + 1 - x
        v = self.window(2 * y - 2, 2 * x - 2, 2 * rows + 3, 2 * columns + 3)
        v = (
            v[..., :-4:2, :]
            + v[..., 4::2, :]
            + 4 * (v[..., 1:-3:2, :] + v[..., 3:-1:2, :])
            + 6 * v[..., 2:-2:2, :]
        )
        v = v[..., :-4:2] + v[..., 4::2] + 4 * (v[..., 1:-3:2] + v[..., 3:-1:2]) + 6 * v[..., 2:-2:2]
        return Raster(v / 256, y, x)

    def expanded(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        """A rectangle of the grid that is twice as fine."""
        v = self.window(top // 2 - 1, left // 2 - 1, height // 2 + 3, width // 2 + 3) / 64
        wide = np.empty((*v.shape[:-1], 2 * v.shape[-1] - 4), v.dtype)
        wide[..., ::2] = v[..., :-2] + 6 * v[..., 1:-1] + v[..., 2:]
        wide[..., 1::2] = 4 * (v[..., 1:-1] + v[..., 2:])
        v = wide[..., left % 2 :][..., :width]
        tall = np.empty((*v.shape[:-2], 2 * v.shape[-2] - 4, width), v.dtype)
        tall[..., ::2, :] = v[..., :-2, :] + 6 * v[..., 1:-1, :] + v[..., 2:, :]
        tall[..., 1::2, :] = 4 * (v[..., 1:-1, :] + v[..., 2:, :])
        return tall[..., top % 2 :, :][..., :height, :]

    def _meetings(self, top: int, left: int, height: int, width: int) -> Iterator[tuple[tuple, tuple]]:
        """Indices into this raster and into a rectangle, for each piece that they share."""
        rows, period = self.values.shape[-2:]
        y0, y1 = max(top, self.top), min(top + height, self.top + rows)
        first = left - (left - self.left) % period
        for start in range(first, left + width, period) if self.wraps else [self.left]:
            x0, x1 = max(left, start), min(left + width, start + period)
            if y0 < y1 and x0 < x1:
                own = np.s_[..., y0 - self.top : y1 - self.top, x0 - start : x1 - start]
                yield own, np.s_[..., y0 - top : y1 - top, x0 - left : x1 - left]


def eroded(mask: np.ndarray) -> np.ndarray:
    """The cells of a mask whose four neighbours are set too. The array's own edge takes nothing away."""
    inner = mask.copy()
    inner[1:] &= mask[:-1]
    inner[:-1] &= mask[1:]
    inner[:, 1:] &= mask[:, :-1]
    inner[:, :-1] &= mask[:, 1:]
    return inner
