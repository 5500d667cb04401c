"""How resampling moved an image's pixels, in the terms that its metadata needs in order to follow."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_STEPS = 7  # of the grid of samples, each way
_EXACT = 0.05  # pixels by which a simpler map may miss
_EVEN = 0.01  # by which lengths may differ and still count as one scale


@dataclass(frozen=True, eq=False)
class Regridding:
    """A map of (N, 2) pixels, from an image of `size` to its resampled copy."""

    apply: Callable[[np.ndarray], np.ndarray]
    size: tuple[int, int]

    @functools.cached_property
    def before(self) -> np.ndarray:
        """(N, 2), a grid over the image."""
        steps = np.linspace(0, 1, _STEPS)
        return np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * self.size - 0.5

    @functools.cached_property
    def after(self) -> np.ndarray:
        """(N, 2), the same points in the copy."""
        with np.errstate(all="ignore"):
            return self.apply(self.before)

    @property
    def shift(self) -> np.ndarray | None:
        """The translation that it is, if it is one."""
        shifts = self.after - self.before
        return shifts.mean(0) if np.ptp(shifts, axis=0).max() < _EXACT else None

    @property
    def inverse_affine(self) -> np.ndarray | None:
        """2×3, from the copy to the image, if the map is affine."""
        if (shift := self.shift) is not None:  # a fit would leave a trace of rotation
            return np.c_[np.eye(2), -shift]
        if not np.isfinite(self.after).all():
            return None
        points = np.c_[self.after, np.ones(len(self.after))]
        back = np.linalg.lstsq(points, self.before)[0]
        return back.T if np.abs(points @ back - self.before).max() < _EXACT else None

    @property
    def side_scales(self) -> np.ndarray:
        """(4,), by how much each side of the image grows."""
        corners = [0, _STEPS - 1, _STEPS**2 - 1, _STEPS**2 - _STEPS, 0]
        before, after = (
            np.hypot(*np.diff(points[corners], axis=0).T) for points in (self.before, self.after)
        )
        return after / before

    @property
    def scale(self) -> float | None:
        """The one factor by which lengths grow, if there is one. Nearly 1 is 1."""
        scales = self.side_scales
        if np.abs(scales - 1).max() < _EVEN:
            return 1.0
        return float(scales.mean()) if np.ptp(scales) < _EVEN * scales.mean() else None
