"""BRISK's detector (Leutenegger, Chli and Siegwart, "Binary robust invariant scalable keypoints", 2011).

A keypoint is a maximum of FAST's score over position and scale. Parabolas place it between the pixels of
its layer and of those above and below, and then between the three layers.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, local
from tiepoint.compute.pixels import PIXELS, store_pixels
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.segment_test import (
    CONTRAST,
    DX,
    DY,
    RADIUS,
    THRESHOLDS,
    X,
    Y,
    contrasts,
    find_corners,
    vertex,
)
from tiepoint.detectors.refiners.moments import LongPairs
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

_APART = 2  # levels of the pyramid from one layer to the next
_BORDER = 9  # pixels of a layer: the next one then exists, and holds all rings around the corner
_SIZE_POWER = 0.75  # of a corner's size in its score: a larger one survives more of a scaling
_REACH = 0.7  # of rivals, in their own pixels; more lets the sharp first layer suppress the others
_SIDE = 5  # of the scores that are computed in a neighbouring layer


@dataclass(frozen=True, kw_only=True)
class Brisk(Detector):
    """Corners with a continuous scale, from σ = 2 pixels up.

    The layers are every second level of ORB's pyramid, so they lie 1.44 apart and not 1.5 and 1.33 in
    turn. They are smoother than the paper's, which the lower threshold makes up for. The first layer has
    no virtual one below it, and its corners keep its scale. Scores favour the coarser layers.

    Attributes:
        threshold: the contrast that a corner must exceed, in grey levels; see `Fast`.
        octaves: each has two layers.
    """

    name = "brisk"
    steps = (LongPairs(),)
    threshold: int = integer(20, *THRESHOLDS)
    octaves: int = integer(4, 1, 16)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        last = _APART * (2 * self.octaves - 1)
        layers = range(0, levels_left(space, last + 1), _APART)
        return find_corners(byte_pyramid(space), layers, int(self.threshold), _BORDER, _finish)


@kernel(inner=True)
def _peak_near(
    pixels: np.ndarray, table: np.ndarray, level: int, x: float, y: float
) -> tuple[float, float, float]:
    """The place and contrast of a level's best pixel within `_REACH`."""
    scores, stride, margin = local((_SIDE, PIXELS), np.uint8), table[level, STRIDE], RADIUS + _SIDE // 2
    left = min(max(int(x + 0.5), margin), table[level, WIDTH] - 1 - margin) - _SIDE // 2
    top = min(max(int(y + 0.5), margin), table[level, HEIGHT] - 1 - margin) - _SIDE // 2
    for row in range(_SIDE):
        at = table[level, OFFSET] + (top + row) * stride + left
        store_pixels(scores, row * PIXELS, contrasts(pixels, at, stride))
    best, i, j = -1.0, _SIDE // 2, _SIDE // 2
    for row in range(1, _SIDE - 1):
        for column in range(1, _SIDE - 1):
            across, down = left + column - x, top + row - y
            # Of equal scores the nearest wins, whichever way the image is rotated.
            merit = scores[row, column] - 0.1 * (across * across + down * down)
            if max(abs(across), abs(down)) <= _REACH and merit > best:
                best, i, j = merit, row, column
    at = i * PIXELS + j
    own = item(scores, at)
    dx = vertex(item(scores, at - 1), own, item(scores, at + 1))
    dy = vertex(item(scores, at - PIXELS), own, item(scores, at + PIXELS))
    return left + j + dx, top + i + dy, own


@kernel
def _finish(pixels: np.ndarray, table: np.ndarray, level: int, corners: np.ndarray) -> int:
    """Keeps the corners that beat the layers above and below."""
    peaks, count = local((2, 3), np.float64), 0
    for i in range(len(corners)):
        x, y = np.float64(corners[i, X] + corners[i, DX]), np.float64(corners[i, Y] + corners[i, DY])
        own, beaten = np.float64(corners[i, CONTRAST]), False
        for side in range(2 if level else 1):
            other = level - _APART if side else level + _APART
            there = moved(x, table, WIDTH, level, other), moved(y, table, HEIGHT, level, other)
            at_x, at_y, rival = _peak_near(pixels, table, other, there[0], there[1])
            if rival + 0.5 * side > own:  # a tie goes to the finer layer
                beaten = True
                break
            peaks[side, 0] = moved(at_x, table, WIDTH, other, level)
            peaks[side, 1] = moved(at_y, table, HEIGHT, other, level)
            peaks[side, 2] = rival
        if beaten:
            continue
        shift = vertex(peaks[1, 2], own, peaks[0, 2]) if level else 0.0
        side = 1 if shift < 0 else 0
        x, y = x + abs(shift) * (peaks[side, 0] - x), y + abs(shift) * (peaks[side, 1] - y)
        corners[count, 0] = moved(x, table, WIDTH, level, 0)
        corners[count, 1] = moved(y, table, HEIGHT, level, 0)
        size = STEP ** (level + _APART * shift)
        corners[count, 2], corners[count, 3] = size / PIXEL, own * size**_SIZE_POWER
        count += 1
    return count
