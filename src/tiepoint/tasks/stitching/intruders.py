"""Images that hang by one doubtful overlap, in a place where others already lie and do not know them."""

import numpy as np

from tiepoint.tasks.stitching.adjustment import Transfer
from tiepoint.tasks.stitching.agreement import mapped
from tiepoint.tasks.stitching.graph import label_groups

_DOUBTFUL = 0.5  # of a pair's full weight
_COVERED = 0.4  # of an image, by one other; so much true overlap would have been found
_PLACES = np.stack(np.meshgrid(*[np.linspace(-0.45, 0.45, 7)] * 2), 2).reshape(-1, 2)


def intruders(fit: Transfer, sizes: np.ndarray) -> np.ndarray:
    """(N,) bool: the images that a look-alike, such as a façade's next window, has misplaced."""
    ties, estimate = fit.ties, fit.estimate
    rays = estimate.matrices.copy()
    rays[:, :, :2] /= estimate.focals[:, None, None]
    extents, found = sizes / ties.unit, np.zeros(len(sizes), bool)
    for edge in np.flatnonzero(ties.weights[:, 0] < _DOUBTFUL):
        labels = label_groups(len(sizes), np.delete(ties.ends, edge, 0).tolist())
        if not labels.any():
            continue
        side = labels == min(labels[ties.ends[edge]], key=lambda label: (labels == label).sum())
        (hanging,) = (end for end in ties.ends[edge] if side[end])
        for other in set(np.flatnonzero(~side)) - set(ties.ends[edge]):
            there = mapped(np.linalg.solve(rays[other], rays[hanging]), _PLACES * extents[hanging])
            if (np.abs(there) < extents[other] / 2).all(1).mean() > _COVERED:
                found |= side
    return found
