"""The step that follows every detector: which keypoints count, and in what order."""

import math

import numpy as np

from tiepoint.core.keypoints import Keypoints

_CELL_SHARE = 16  # keypoints that a cell of the spreading grid gets when all cells have enough
CLEARANCE = 3.0  # in σ: nearer than this to missing data, its outline makes keypoints
_COMPASS = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)], np.float32)


def allowed(keypoints: Keypoints, mask: np.ndarray | None, valid: np.ndarray | None) -> np.ndarray:
    """(N,) bool: whether each keypoint has its centre in `mask` and its neighbourhood in `valid`."""
    inside = np.ones(len(keypoints), bool) if mask is None else _look_up(mask, keypoints.xy)
    if valid is not None:
        around = keypoints.xy[:, None] + CLEARANCE * _COMPASS @ keypoints.frames.transpose(0, 2, 1)
        inside &= _look_up(valid, around).all(1)
    return inside


def ranking(keypoints: Keypoints, size: tuple[int, int], count: int, spread: float) -> np.ndarray:
    """Row numbers, best first, for a budget of `count`. Ties keep the detector's order.

    A grid covers the image, and each score is divided by its rank in its cell to the power
    spread / (1 - spread). So 0 ranks by score alone, and 1 lets the cells take turns.
    """
    order = _descending(keypoints.scores)
    if spread == 0 or not len(order):
        return order
    cells = min(max(min(count, len(order)) / _CELL_SHARE, 4), 4096)
    columns = round(min(max(math.sqrt(cells * size[0] / size[1]), 1), cells))
    rows = max(round(cells / columns), 1)
    x, y = ((keypoints.xy.take(order, axis=0) + 0.5) * np.float32([columns / size[0], rows / size[1]])).T
    cell = (y.astype(np.int32) * columns + x.astype(np.int32)).astype(np.uint16)
    counts = np.bincount(cell)
    rank = np.empty(len(order), np.float32)
    rank[np.argsort(cell, kind="stable")] = np.arange(1, len(order) + 1) - np.repeat(
        counts.cumsum() - counts, counts
    )
    strength = np.log(np.maximum(keypoints.scores[order], 1e-30))
    return order[_descending((1 - spread) * strength - spread * np.log(rank))]


def _descending(values: np.ndarray) -> np.ndarray:
    """A stable order of float32 values. Sorting them packed with their rows is far quicker than a stable argsort."""
    pattern = values.astype(np.float32).view(np.int32).astype(np.int64)
    keys = np.where(pattern < 0, pattern & 0x7FFFFFFF, -pattern) << 32 | np.arange(len(values))
    return np.sort(keys) & 0xFFFFFFFF


def _look_up(mask: np.ndarray, xy: np.ndarray) -> np.ndarray:
    at = np.clip(np.rint(xy), 0, (mask.shape[1] - 1, mask.shape[0] - 1)).astype(np.intp)
    return mask[at[..., 1], at[..., 0]]
