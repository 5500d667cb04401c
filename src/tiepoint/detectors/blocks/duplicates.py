"""One keypoint for each structure. Two at nearly one place and size would fail each other's ratio test."""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, bits, select, vmin
from tiepoint.core.keypoints import Keypoints

NEAR = 0.5  # in the smaller one's σ
ALIKE = 1.3  # a ratio of scales: just over one level


def distinct(parts: list[np.ndarray]) -> Keypoints:
    """Round, upright frames from rows of x, y, σ and contrast, less those that have a stronger duplicate."""
    found = np.concatenate(parts)
    found[:, 3] *= np.sqrt(found[:, 2])  # as with DoG, the larger is the likelier to be found again
    found = found.take(np.argsort(found[:, 1]), axis=0)
    columns = np.full((4, len(found) + LANES), np.inf, np.float32)
    beaten = np.zeros(len(found) + LANES, np.int32)
    columns[:, : len(found)] = found.T
    _mark_duplicates(columns, beaten)
    found = found.compress(beaten[: len(found)] == 0, axis=0)
    return Keypoints.from_points(found[:, :2], scales=found[:, 2], scores=found[:, 3])


@kernel
def _mark_duplicates(columns: np.ndarray, beaten: np.ndarray) -> None:
    """Marks the weaker of every pair. The points are in the order of y, and end in a vector of infinities."""
    xs, ys, scales, scores = columns[0], columns[1], columns[2], columns[3]
    for i in range(len(xs) - LANES):
        at, scale = i + 1, item(scales, i)
        while item(ys, at) < item(ys, i) + NEAR * scale:
            dx, dy, other = load(xs, at) - item(xs, i), load(ys, at) - item(ys, i), load(scales, at)
            smaller = vmin(other, scale)
            near = dx * dx + dy * dy < smaller * smaller * NEAR**2
            duplicates = near & (abs(other - scale) < smaller * (ALIKE - 1))
            if bits(duplicates):
                stronger = load(scores, at) > item(scores, i)
                beaten[i] |= bits(duplicates & stronger) != 0
                store(beaten, at, select(duplicates & ~stronger, 1, load(beaten, at)))
            at += LANES
