"""The check for parallax, where one planar model is to lay two whole images over each other."""

import math
from dataclasses import replace

import numpy as np

from tiepoint.core.geometry import Geometry
from tiepoint.geometry.acceptance import DEPTH, PAIR
from tiepoint.geometry.errors import pixel_errors
from tiepoint.geometry.estimate import estimate
from tiepoint.verification.areas.layers import resting_share
from tiepoint.verification.verifier import Verification

_CELLS = 12  # along each side


def check_depth(latest: Verification) -> Geometry:
    """Calls the scene general if parts of it lie far off the model's plane, and rejects it if many do.

    One thing that moved by itself is no depth, and leaves the alignment of the rest as good as it was.
    """
    found, sizes = latest.geometry, np.array(latest.verifier.options["sizes"])
    a, b = (side.xy for side in latest.pairs)
    errors = pixel_errors(found, a, b)
    far = errors > max(DEPTH.far * math.hypot(*sizes[1]), 3 * (found.threshold or 0))
    if far.mean() < DEPTH.evident or resting_share(found) > 0.5:
        return found
    solid = estimate(a, b, model="fundamental", sizes=sizes, seed=latest.verifier.seed, uncertainty=False)
    if not PAIR.admits(solid) or solid.scene != "general":
        return found
    cells = (a / sizes[0] * _CELLS).astype(np.intp).clip(0, _CELLS - 1) @ (1, _CELLS)
    on, off = (np.bincount(cells[rows], minlength=_CELLS**2) for rows in (found.inliers, far & solid.inliers))
    share, misses = np.count_nonzero(off > on + 1) / np.count_nonzero(on + off), errors[far & solid.inliers]
    if share < DEPTH.evident or _moves_as_one(a[far & solid.inliers], b[far & solid.inliers], sizes):
        return found
    if share < DEPTH.ruinous:
        return replace(found, scene="general")
    return latest.rejection(
        f"but the scene has depth, and {share:.0%} of it would lie about {np.median(misses):.0f} px off; "
        "mask all but one plane, or take both pictures from one place"
    )


def _moves_as_one(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> bool:
    return bool(estimate(a, b, model="similarity", sizes=sizes, uncertainty=False).inliers.mean() > 0.8)
