"""The motion of each cell of UCN's features, in cells.

Every cell of a small copy of an image finds its nearest in the other. Each finer level searches only around
that answer, so time and memory grow with the pixels, not with their square.
"""

from itertools import product

import numpy as np
from scipy import ndimage

from tiepoint.compute.threads import spans
from tiepoint.matching.search.neighbours import Search
from tiepoint.tasks.flow.displacements import filled, grid, lengths, median, round_trip

_AGREEMENT = 1.5  # cells
_OFFSETS = np.array(list(product(range(-2, 3), repeat=2)))
_ADJACENT = (abs(_OFFSETS - _OFFSETS[:, None]) <= 1).all(2)
_CACHED = 1024  # cells whose features stay in the processor's cache
_SHARPNESS = 12.0  # of the softmax over similarities that places a match between cells


def search_everywhere(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """The (h, w, 2) motions from each of two (h, w, D) maps to the other."""
    found = Search(a.reshape(-1, a.shape[2]), b.reshape(-1, b.shape[2])).two_nearest()
    return [
        grid(other).reshape(-1, 2)[neighbours.indices[:, 0]].reshape(*own.shape[:2], 2) - grid(own)
        for own, other, neighbours in zip((a, b), (b, a), found, strict=True)
    ]


def search_nearby(own: np.ndarray, other: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """A better motion, from the cells around the one that `motion` points at."""
    start, (height, width, depth) = np.rint(grid(own) + motion).astype(np.intp), other.shape
    similarity, others = np.empty((*own.shape[:2], len(_OFFSETS)), np.float32), other.reshape(-1, depth)
    for top, bottom in spans(len(own), max(_CACHED // own.shape[1], 1)):
        x, y = (start[top:bottom, :, axis] + _OFFSETS[:, axis, None, None] for axis in range(2))
        for k, rows in enumerate(y.clip(0, height - 1) * width + x.clip(0, width - 1)):
            similarity[top:bottom, :, k] = np.einsum("yxd,yxd->yx", own[top:bottom], others.take(rows, 0))
    weights = np.exp(_SHARPNESS * similarity) * _ADJACENT[similarity.argmax(2)]
    return (start - grid(own) + weights @ _OFFSETS / weights.sum(2, keepdims=True)).astype(np.float32)


def cleaned(motion: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Cells that the way back or their neighbours contradict take the motion of the nearest sound one."""
    usual = ndimage.median_filter(motion, 5, axes=(0, 1))
    sound = (round_trip(motion, back) < _AGREEMENT) & (lengths(motion - usual) < _AGREEMENT)
    return median(filled(motion, sound))
