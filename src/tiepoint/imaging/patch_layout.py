"""Which samples around a keypoint make a network's input."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.core.errors import check_count, check_range
from tiepoint.imaging.sampler import Grid

_LARGEST_SIDE = 256
_BANDS = 8  # runs of rings that share one blur


@dataclass(frozen=True)
class PatchLayout:
    """Square patches of `side` × `side` samples, one for each input channel.

    Attributes:
        radii: how far each channel reaches, in σ.
        inner: if above 0, the patches are log-polar: rows are rings that grow from this radius, and
            columns are directions.
    """

    side: int = 32
    radii: tuple[float, ...] = (12.0,)
    inner: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "radii", tuple(self.radii))
        check_count("a patch's side", self.side, 2, _LARGEST_SIDE)
        check_count("the number of radii", len(self.radii))
        check_range("the inner radius", self.inner, 0)
        for radius in self.radii:
            check_range("a patch's radius", radius, self.inner, above=True)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, rows and columns."""
        return len(self.radii), self.side, self.side

    @functools.cached_property
    def grids(self) -> list[Grid]:
        """Grids of one size whose points, end to end, fill `shape`."""
        if self.inner:
            return [band for radius in self.radii for band in self._bands(radius)]
        return [Grid.square(self.side, radius) for radius in self.radii]

    def _bands(self, radius: float) -> list[Grid]:
        rings = np.geomspace(float(self.inner), float(radius), self.side)
        angle, growth = 2 * np.pi / self.side, np.log(rings[1] / rings[0])
        directions = np.exp(1j * angle * np.arange(self.side))
        return [
            Grid(
                np.outer(band, directions).astype(np.complex64).view(np.float32).reshape(-1, 2),
                float(band.mean() * np.sqrt(angle * growth) / 2),
            )
            for band in np.split(rings, np.gcd(self.side, _BANDS))
        ]


def layout_of(record: Mapping[str, Any]) -> PatchLayout | None:
    """The layout of a weights record, unless its network sees no patches."""
    return PatchLayout(**record["layout"]) if "layout" in record else None
