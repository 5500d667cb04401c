"""Things on the frame that the scene shows through: dust and faint watermarks.

Such a thing stands out in the mean of the frames, and each frame differs from its neighbours by as much.
Parallax and what has moved differ too, but not in the same way in every frame.
"""

import numpy as np

from tiepoint.tasks.stitching.fixed.frames import Frames

_SURROUNDINGS = 41  # samples
_CORE = 3  # samples along the side of the smallest thing
_USUAL = 5.0  # times the usual difference of two frames


def translucent_parts(frames: Frames) -> np.ndarray:
    """(H, W) bool, over the frames' samples."""
    from scipy import ndimage

    if len(greys := frames.greys) < 3:
        return np.zeros_like(frames.constant)
    known = np.isfinite(mean := greys.mean(0))
    around = ndimage.uniform_filter(np.where(known, mean, 0), _SURROUNDINGS)
    relief = mean - (
        around if known.all() else around / ndimage.uniform_filter(np.float32(known), _SURROUNDINGS)
    )
    wanted = abs(relief) > frames.tolerance
    # A glance at a lattice finds the core of anything that is large enough.
    glance = np.zeros_like(wanted)
    glance[1::_CORE, 1::_CORE] = wanted[1::_CORE, 1::_CORE]
    if not (hints := _borne_out(frames, relief, glance)).any():
        return np.zeros_like(wanted)
    found = _borne_out(frames, relief, wanted & ndimage.maximum_filter(hints, 4 * _CORE + 1))
    cores = ndimage.minimum_filter(found, _CORE)
    return ndimage.binary_propagation(cores, mask=found) if cores.any() else cores


def _borne_out(frames: Frames, relief: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The samples at which two frames or more, and nearly all, differ from the others as the relief does."""
    seen, agreeing = np.zeros((2, len(frames.greys), relief.size), bool)
    for one in frames.compared(wanted):
        expected = relief.ravel()[one.here]
        difference = (one.values - one.others) * np.sign(expected)
        least = np.maximum(abs(expected) / 4, frames.tolerance + _USUAL * one.slack)
        seen[one.frame, one.here] |= np.isfinite(difference)
        agreeing[one.frame, one.here] |= (difference > least) & (difference < 4 * abs(expected))
    votes = agreeing.sum(0, dtype=np.uint8)
    return ((votes >= 2) & (votes > 0.75 * seen.sum(0, dtype=np.uint8))).reshape(relief.shape)
