"""Oriented FAST (Rublee et al., "ORB: an efficient alternative to SIFT or SURF", 2011).

FAST corners on every level of a pyramid, ranked by Harris's measure and rotated to their intensity centroid.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load
from tiepoint.compute.vector import lane_numbers, select, splat, sum_lanes, to_float
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.segment_test import DX, DY, THRESHOLDS, X, Y, find_corners
from tiepoint.detectors.refiners.moments import Centroid
from tiepoint.imaging.binary.byte_pyramid import (
    HEIGHT,
    OFFSET,
    STEP,
    STRIDE,
    WIDTH,
    byte_pyramid,
    levels_left,
    moved,
)
from tiepoint.imaging.binary.receptive_fields import PIXEL
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Detector, integer

_BORDER = 8  # pixels of a level; nearer to its edge, too much of a patch is missing
_WINDOW = 7
_EDGE = 0.04  # Harris's k
_SIZE_POWER = 1 / 3  # of a corner's size in its score: a larger one survives more of a scaling
_UNIT = 1 / (8 * 255 * _WINDOW)  # makes the score a slope, in the image's range per pixel


@dataclass(frozen=True, kw_only=True)
class Orb(Detector):
    """Corners at scales 1.2 apart, from σ = 2 pixels up.

    Unlike the paper's, they lie between pixels, at the peak of FAST's score, and levels have no quotas:
    all compete by the fourth root of Harris's measure, weighted in favour of the coarser.

    Attributes:
        threshold: the contrast that a corner must exceed, in grey levels; see `Fast`.
        levels: how many scales. Views can differ in scale by somewhat less than 1.2 to this power.
    """

    name = "orb"
    steps = (Centroid(),)
    threshold: int = integer(20, *THRESHOLDS)
    levels: int = integer(8, 1, 64)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        """Every level's corners, with round, upright frames."""
        levels = range(levels_left(space, self.levels))
        return find_corners(byte_pyramid(space), levels, int(self.threshold), _BORDER, _finish)


@kernel
def _finish(pixels: np.ndarray, table: np.ndarray, level: int, corners: np.ndarray) -> int:
    """Scores each corner by its Sobel gradients, with a column of the window in each lane."""
    stride, size, inside = table[level, STRIDE], STEP**level, lane_numbers() < _WINDOW
    weight = _UNIT * size**_SIZE_POWER
    for i in range(len(corners)):
        x, y = corners[i, X], corners[i, Y]
        at = table[level, OFFSET] + (int(y) - _WINDOW // 2 - 1) * stride + int(x) - _WINDOW // 2
        xx = xy = yy = slope_above = slope = sum_above = total = splat(0.0)
        for row in range(_WINDOW + 2):
            left, middle, right = load(pixels, at - 1), load(pixels, at), load(pixels, at + 1)
            slope_below, sum_below = to_float(right - left), to_float(left + middle + middle + right)
            if row >= 2:
                gx, gy = slope_above + slope * 2 + slope_below, sum_below - sum_above
                xx, xy, yy = xx + gx * gx, xy + gx * gy, yy + gy * gy
            slope_above, slope, sum_above, total, at = slope, slope_below, total, sum_below, at + stride
        a, b = np.float64(sum_lanes(select(inside, xx, 0))), np.float64(sum_lanes(select(inside, xy, 0)))
        c = np.float64(sum_lanes(select(inside, yy, 0)))
        # Corners on edges, whose measure is negative, come last.
        harris = max(a * c - b * b - _EDGE * (a + c) ** 2, 1e-6 * (a * c - b * b), 1.0)
        corners[i, 0] = moved(x + corners[i, DX], table, WIDTH, level, 0)
        corners[i, 1] = moved(y + corners[i, DY], table, HEIGHT, level, 0)
        corners[i, 2], corners[i, 3] = size / PIXEL, math.sqrt(math.sqrt(harris)) * weight
    return len(corners)
