"""From the motion of cells to that of pixels, by the intensities themselves."""

from itertools import product

import numpy as np
from scipy import ndimage

from tiepoint.tasks.flow.displacements import grid, median, read

_STEPS = 12, 4  # pixels to the neighbours whose motion is tried
_WINDOW = 7
_WORST = 0.7  # a difference of standardised intensity counts for no more than this
_LOYALTY = 0.9  # a neighbour's motion must cost less than this share of the pixel's own
_ROUNDS, _DAMPING = 2, 0.005


def standardised(grey: np.ndarray) -> np.ndarray:
    """Detail at a contrast of about 1, whatever the light."""
    detail = grey - ndimage.uniform_filter(grey, 5, np.float32)
    return detail / np.sqrt(_mean(detail**2) + 1e-4)


def sharpened(own: np.ndarray, other: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Features see far, and smear an object's motion past its edge. So each pixel tries its neighbours'."""
    here = grid(own)

    def cost(trial: np.ndarray) -> np.ndarray:
        return _mean(np.minimum(abs(read(other, here + trial) - own), _WORST))

    motion, least = motion.copy(), _LOYALTY * cost(motion)
    for step, axis, sign in product(_STEPS, (1, 0), (1, -1)):
        trial = motion.take(np.arange(own.shape[axis]) + sign * step, axis, mode="clip")
        costs = cost(trial)
        # As complex numbers, whole vectors are copied at once.
        np.copyto(motion.view(np.complex64), trial.view(np.complex64), where=(costs < least)[..., None])
        np.minimum(least, costs, out=least)
    return motion


def polished(own: np.ndarray, other: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Steps of Lucas and Kanade (1981), each of at most a pixel."""
    here = grid(own)
    x, y = (ndimage.correlate1d(own, [-0.5, 0, 0.5], axis) for axis in (1, 0))
    xx, xy, yy = _mean(x * x) + _DAMPING, _mean(x * y), _mean(y * y) + _DAMPING
    for _ in range(_ROUNDS):
        motion = median(motion)
        error = own - read(other, here + motion)
        along_x, along_y = _mean(x * error), _mean(y * error)
        step = np.dstack([yy * along_x - xy * along_y, xx * along_y - xy * along_x])
        motion += (step / (xx * yy - xy * xy)[..., None]).clip(-1, 1)
    return motion


def correlation(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The correlation of two standardised images around each pixel: up to 1, and 0 where blank."""
    shared, first, second = (_mean(_mean(part)) for part in (own * other, own**2, other**2))
    return (shared / np.sqrt(abs(first * second) + 1e-6)).clip(0, 1)


def _mean(values: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(values, _WINDOW, np.float32)
