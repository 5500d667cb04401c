"""Opaque things on the frame: bars, labels, logos, borders and the surround of an aperture.

They are the same in every frame, but so are blank paper and clear sky. What sets them apart is that other
frames show something else at the same place of the scene. Only a sample that changes can bear such witness,
since of two constant ones either might be the scene.
"""

import numpy as np

from tiepoint.tasks.stitching.fixed.frames import Frames

_SHADING = 0.2  # of a value, which vignetting may explain
_FEWEST = 12  # witnesses
_WINDOW = 7
_QUIET = 0.85  # of a bar's line is constant; the rest may be a clock
_HIDING = 0.02  # of a bar hides something


def opaque_parts(frames: Frames) -> np.ndarray:
    """(H, W) bool, over the frames' samples."""
    constant, tolerance = frames.constant, frames.tolerance
    if constant.sum() < _FEWEST:
        return np.zeros_like(constant)
    lows, highs = _around(np.minimum, frames.greys), _around(np.maximum, frames.greys)
    sharpness = (highs - lows).min(0)
    flat, detail = constant & (sharpness <= 2 * tolerance), _fixed_detail(frames, sharpness > 4 * tolerance)
    quiet = [int(np.argmin(np.r_[np.rot90(constant, k).mean(1) > _QUIET, False])) for k in range(4)]
    changing = ~constant
    for k in range(4):  # a clock in a bar changes too, but is no witness
        np.rot90(changing, k)[: quiet[k]] = False
    seen, denied = np.zeros((2, constant.size), np.float32)
    for one in frames.compared(flat | detail):
        low, high = (x[one.frame].ravel()[one.here] for x in (lows, highs))
        own, theirs = high - low, highs[one.other].ravel()[one.there] - lows[one.other].ravel()[one.there]
        margin = 2 * tolerance + 3 * one.slack
        beyond = np.maximum(low - one.others, one.others - high) > margin + _SHADING * abs(one.values)
        unlike = np.maximum(theirs - 3 * own, own - 3 * theirs) > 3 * tolerance
        witness = (changing.ravel()[one.there] | detail.ravel()[one.here]) & np.isfinite(theirs)
        seen[one.here] += witness
        denied[one.here] += witness & (beyond | unlike)
    if denied.sum() < _FEWEST:
        return np.zeros_like(constant)
    votes = np.reshape([seen, denied], (2, *constant.shape))
    found = _outlined(_denied_regions(flat, *votes), sharpness > 2 * tolerance)
    found |= detail & _denied_regions(_around(np.maximum, _around(np.maximum, detail)), *votes * detail)
    hiding = found | (2 * votes[1] > votes[0])
    for k in range(4):  # a bar is judged without its ends, which may be parts of other bars
        between = np.rot90(hiding, k)[: quiet[k], quiet[k - 1] : -quiet[k - 3] or None]
        np.rot90(found, k)[: _bar_depth(between)] = True
    return found


def _fixed_detail(frames: Frames, sharp: np.ndarray) -> np.ndarray:
    """The constant samples on edges, where more of them lie together than chance would bring."""
    from scipy import ndimage

    if (detail := frames.constant & sharp).sum() < _FEWEST:
        return np.zeros_like(detail)
    shifted = [np.roll(grey, 5 * k, (0, 1))[sharp] for k, grey in enumerate(frames.greys)]
    chance = np.mean(np.ptp(shifted, axis=0) <= frames.tolerance)
    return detail & (ndimage.uniform_filter(np.float32(detail), _WINDOW) > min(0.12 + 3 * chance, 0.7))


def _denied_regions(mask: np.ndarray, seen: np.ndarray, denied: np.ndarray) -> np.ndarray:
    """The connected regions of a mask that most of their witnesses deny."""
    from scipy import ndimage

    labels = ndimage.label(mask)[0]
    seen, denied = (np.bincount(labels.ravel(), votes.ravel()) for votes in (seen, denied))
    return mask & ((2 * denied > seen) & (denied >= _FEWEST))[labels]


def _outlined(mask: np.ndarray, sharp: np.ndarray) -> np.ndarray:
    """The regions, with their rims, that end at an edge in every frame, as no chance likeness does."""
    grown = _around(np.maximum, mask)
    return _denied_regions(grown, grown & ~mask, grown & ~mask & sharp)


def _bar_depth(hiding: np.ndarray) -> int:
    """How many constant rows along the top are a bar, whose flat parts may have the colour of the page."""
    (rows,) = np.nonzero(hiding.sum(1) > _HIDING * hiding.shape[1])
    return int(rows[-1]) + 1 if len(rows) and hiding[: rows[-1] + 1].mean() > _HIDING else 0


def _around(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    """The minimum or maximum over each 3 × 3 neighbourhood."""
    rows = values.copy()
    extreme(rows[..., 1:, :], values[..., :-1, :], out=rows[..., 1:, :])
    extreme(rows[..., :-1, :], values[..., 1:, :], out=rows[..., :-1, :])
    result = rows.copy()
    extreme(result[..., 1:], rows[..., :-1], out=result[..., 1:])
    extreme(result[..., :-1], rows[..., 1:], out=result[..., :-1])
    return result
