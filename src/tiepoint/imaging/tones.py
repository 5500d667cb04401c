"""Keeping a few extreme values from setting the scale of a whole image.

Deep data can span far more than its scene does: a border filled with -9999, a saturated reflection, a clump
of dye a thousand times brighter than the cells. Scaled linearly, the scene would be too faint for a detector.
The curve here is linear over the bulk of the pixels, so descriptors there do not change, and logarithmic
beyond it, so bright objects keep their shape. Ordinary images are left exactly as they are.
"""

import math
from dataclasses import dataclass

import numpy as np

_SAMPLES = 1 << 13
BULK = 5, 95  # percentiles
_NOISE_STEPS = 32  # the bulk counts as at least this many steps between neighbours, so noise is not magnified
_SMOOTHEST = 1e-4  # steps below this share of the bulk are the tails of a computed function, not a scene
DWARFED = 8  # times the bulk; with the steps above, more than 8-bit data can span
FILL_GAP = 2  # times the range of all other values
_TAIL = 0.25  # of the bulk, for each factor of e beyond it
_FEWEST = 16  # distinct values that a scene has


@dataclass(frozen=True)
class Tones:
    """A correction of grey values.

    Attributes:
        fills: values that stand for no data.
        linear: the range that is kept as it is.
        tail: the scale of the logarithm beyond that range, or 0 if there is none.
    """

    fills: tuple[float, ...] = ()
    linear: tuple[float, float] = (-math.inf, math.inf)
    tail: float = 0.0

    @classmethod
    def of(cls, grey: np.ndarray, low: float, high: float) -> "Tones":
        """What (H, W) values that span `low` to `high` need. NaN is no data."""
        step = math.isqrt(grey.size // _SAMPLES) | 1  # odd, to meet every phase of a sensor's pattern
        left, right = grey[::step, :-1:step].astype(np.float64), grey[::step, 1::step].astype(np.float64)
        inner = (np.minimum(left, right) > low) & (np.maximum(left, right) < high)
        left, right = left[inner], right[inner]
        values = np.sort(left)
        if np.count_nonzero(np.diff(values)) < _FEWEST or (left == right).all():
            return cls()

        # A fill is an extreme that reaches the edge of the image, with nothing between it and the scene.
        least, most = _percentiles(values, 0.1, 99.9)
        rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
        gaps = (low, least - low), (high, high - most)
        fills = tuple(end for end, gap in gaps if gap > FILL_GAP * (most - least) and (rim == end).any())

        start, stop = _percentiles(values, *BULK)
        if high - low <= DWARFED * (stop - start):
            return cls(fills)
        steps = np.abs(left - right)
        noise = float(np.median(steps[steps > 0]))
        bulk = max(stop - start, _NOISE_STEPS * noise)
        if noise < _SMOOTHEST * bulk or high - low <= DWARFED * bulk:
            return cls(fills)
        return cls(fills, (start - bulk, stop + bulk), _TAIL * bulk)

    def __bool__(self) -> bool:
        return bool(self.fills or self.tail)

    def apply(self, grey: np.ndarray) -> None:
        """Corrects float32 values in place. Fills become NaN."""
        for fill in self.fills:
            grey[grey == fill] = np.nan
        if self.tail:
            beyond = (grey < self.linear[0]) | (grey > self.linear[1])
            values = grey[beyond].astype(np.float64)
            excess = values - (knees := values.clip(*self.linear))
            # Past 24 bits of range, a value is a marker of some kind and no longer light.
            grey[beyond] = knees + np.copysign(
                self.tail * np.log1p(np.minimum(abs(excess) / self.tail, 2**24)), excess
            )


def _percentiles(ordered: np.ndarray, first: float, second: float) -> tuple[float, float]:
    return float(ordered[int(len(ordered) * first / 100)]), float(ordered[int(len(ordered) * second / 100)])
