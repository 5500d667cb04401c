"""The step that follows every detector: which keypoints count, and in what order."""

import math

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item
from tiepoint.compute.sorting import descending
from tiepoint.core.keypoints import Keypoints

_CELL_SHARE = 16  # keypoints that a cell of the spreading grid gets when all cells have enough
_MOST_CELLS = 4096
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
    order = descending(keypoints.scores)
    if spread == 0 or not len(order):
        return order
    columns, rows = spreading_grid(size, count)
    terms, seen = np.empty((2, len(order)), np.float32), np.zeros((rows, columns), np.float32)
    _rank_in_cells(keypoints.xy, keypoints.scores, order, columns / size[0], rows / size[1], seen, terms)
    strength, rank = np.log(terms, out=terms)
    return descending((1 - spread) * strength - spread * rank, order)


def spreading_grid(size: tuple[int, int], count: int) -> tuple[int, int]:
    """Columns and rows of nearly square cells, for a budget of `count`."""
    cells = min(max(count / _CELL_SHARE, 4), _MOST_CELLS)
    # Even counts put a border through the image's centre, so no half can take the other's share.
    columns, rows = (2 * round(min(math.sqrt(cells * a / b), cells) / 2) for a, b in (size, size[::-1]))
    return max(columns, 1), max(rows, 1)


@kernel
def _rank_in_cells(
    xy: np.ndarray,
    scores: np.ndarray,
    order: np.ndarray,
    per_x: float,
    per_y: float,
    seen: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Fills `terms` with the scores in `order`, made positive, and their ranks."""
    for i in range(len(order)):
        column = min(max(int((item(xy, 2 * order[i]) + 0.5) * per_x), 0), seen.shape[1] - 1)
        row = min(max(int((item(xy, 2 * order[i] + 1) + 0.5) * per_y), 0), seen.shape[0] - 1)
        seen[row, column] += 1
        terms[0, i], terms[1, i] = max(item(scores, order[i]), np.float32(1e-30)), seen[row, column]


def _look_up(mask: np.ndarray, xy: np.ndarray) -> np.ndarray:
    at = np.clip(np.rint(xy), 0, (mask.shape[1] - 1, mask.shape[0] - 1)).astype(np.intp)
    return mask[at[..., 1], at[..., 0]]
