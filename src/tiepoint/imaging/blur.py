"""Separable Gaussian blur on a window of a padded plane."""

import math

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, splat

ROWS_AT_ONCE = 4


def gaussian_taps(sigma: float) -> np.ndarray:
    """The centre and one side of a unit-sum Gaussian, cut where it falls under half a percent."""
    side = np.exp(-0.5 * (np.arange(math.ceil(3.3 * sigma - 0.5) + 1) / sigma) ** 2)
    return (side / (2 * side.sum() - side[0])).astype(np.float32)


@kernel(inner=True)
def blur_rows(
    planes: np.ndarray,
    source: int,
    target: int,
    stride: int,
    left: int,
    right: int,
    taps: np.ndarray,
    radius: int,
    lines: np.ndarray,
) -> None:
    """Blurs columns `left` to `right` of four rows, which start at the offsets `source` and `target`.

    Whole vectors are written. The source must be valid `radius` beyond the window, and `lines` is scratch
    for four rows.
    """
    centre = splat(taps[0])
    for x in range((left - radius) // LANES * LANES, right + radius, LANES):
        at = source + x
        # Two windows of four rows slide apart, so each further tap costs two loads for four results.
        up0, up1 = load(planes, at), load(planes, at + stride)
        up2, up3 = load(planes, at + 2 * stride), load(planes, at + 3 * stride)
        down0, down1, down2, down3 = up0, up1, up2, up3
        a, b, c, d = up0 * centre, up1 * centre, up2 * centre, up3 * centre
        for k in range(1, radius + 1):
            up0, up1, up2, up3 = load(planes, at - k * stride), up0, up1, up2
            down0, down1, down2, down3 = down1, down2, down3, load(planes, at + (3 + k) * stride)
            tap = splat(item(taps, k))
            a, b = a + (up0 + down0) * tap, b + (up1 + down1) * tap
            c, d = c + (up2 + down2) * tap, d + (up3 + down3) * tap
        store(lines, x, a)
        store(lines, x + stride, b)
        store(lines, x + 2 * stride, c)
        store(lines, x + 3 * stride, d)
    for x in range(left // LANES * LANES, right, LANES):
        x1, x2, x3 = x + stride, x + 2 * stride, x + 3 * stride
        a, b = load(lines, x) * centre, load(lines, x1) * centre
        c, d = load(lines, x2) * centre, load(lines, x3) * centre
        for k in range(1, radius + 1):
            tap = splat(item(taps, k))
            a = a + (load(lines, x - k) + load(lines, x + k)) * tap
            b = b + (load(lines, x1 - k) + load(lines, x1 + k)) * tap
            c = c + (load(lines, x2 - k) + load(lines, x2 + k)) * tap
            d = d + (load(lines, x3 - k) + load(lines, x3 + k)) * tap
        store(planes, target + x, a)
        store(planes, target + x1, b)
        store(planes, target + x2, c)
        store(planes, target + x3, d)
