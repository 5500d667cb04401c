"""The overlay filter, for what is burned into every frame of a camera: timestamps, logos, scale bars.

They match perfectly and without moving, whatever the two pictures show. A camera that really stood still
also gives unmoved matches, but all over the picture.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.roles import Filter

_STILL = 2.0  # pixels
_CELLS = 16  # along each side; the middle half of them is the picture's centre
_MOST_COVER = 0.2  # of the cells that have keypoints
_MOST_CENTRAL = 0.05  # of the unmoved matches


@dataclass(frozen=True)
class MovedFilter(Filter):
    """Drops all unmoved matches, when a second motion is sought."""

    name = "moved"
    least: float = 1.0  # pixels

    def keep(self, a: Keypoints, b: Keypoints, matches: Matches) -> np.ndarray:
        """(M,) bool."""
        i, j = matches.indices.T
        return np.hypot(*(a.xy.take(i, axis=0) - b.xy.take(j, axis=0)).T) > self.least


@dataclass(frozen=True, kw_only=True)
class OverlayFilter(Filter):
    """Drops unmoved matches if they all lie in a small part of the picture's margin."""

    name = "overlay"

    def keep(self, a: Keypoints, b: Keypoints, matches: Matches) -> np.ndarray:
        """(M,) bool."""
        moved = MovedFilter(_STILL).keep(a, b, matches)
        if moved.all():
            return moved
        places = a.xy.clip(-1e30, 1e30)  # so that their span fits float32
        x, y = (((v - v.min()) * (_CELLS / (np.ptp(v) + 1))).astype(np.intp) for v in places.T)
        cells, still = y * _CELLS + x, matches.indices[~moved, 0]
        cover = np.count_nonzero(np.bincount(cells[still])) / np.count_nonzero(np.bincount(cells))
        central = (
            np.maximum(abs(x[still] + 0.5 - _CELLS / 2), abs(y[still] + 0.5 - _CELLS / 2)) < _CELLS / 4
        ).mean()
        return moved | (cover > _MOST_COVER or central > _MOST_CENTRAL)
