"""Anti-aliased strokes with round ends. A pixel's coverage falls off linearly with its distance."""

import math

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, lane_numbers, select, splat, to_float, to_int, vmax, vmin, vsqrt

_PIXELS = LANES // 3  # in a vector, whose lanes are their bands
_LONGEST = 1e15


@kernel
def draw_strokes(
    sheet: np.ndarray,
    width: int,
    height: int,
    paths: np.ndarray,
    colours: np.ndarray,
    radius: float,
    opacity: float,
) -> None:
    """Draws (N, K, 2) polylines on a flat `sheet` of RGB bytes, which has `LANES` more at its end."""
    reach, thirds = radius + 0.5, lane_numbers() * 11 >> 5
    column, band = to_float(thirds), lane_numbers() - thirds * 3
    for n in range(len(paths)):
        colour = select(band == 0, colours[n, 0], select(band == 1, colours[n, 1], splat(colours[n, 2])))
        for k in range(paths.shape[1] - 1):
            x0, y0 = paths[n, k, 0], paths[n, k, 1]
            dx, dy = paths[n, k + 1, 0] - x0, paths[n, k + 1, 1] - y0
            length = math.sqrt(dx * dx + dy * dy)
            left, right = max(x0 + min(dx, 0.0) - reach, 0.0), min(x0 + max(dx, 0.0) + reach, width - 1.0)
            top, bottom = max(y0 + min(dy, 0.0) - reach, 0.0), min(y0 + max(dy, 0.0) + reach, height - 1.0)
            if not (length < _LONGEST and left <= right and top <= bottom):
                continue
            cos, sin = (dx / length, dy / length) if length > 0 else (1.0, 0.0)
            slanted = right - left > _PIXELS and abs(sin) > 1e-6
            for y in range(math.ceil(top), int(bottom) + 1):
                start, stop = left, right
                if slanted:  # only where this row is within reach of the line
                    middle, half = x0 + (y - y0) * cos / sin, reach / abs(sin)
                    start, stop = min(max(middle - half, left), right), max(min(middle + half, right), left)
                for x in range(math.ceil(start), int(stop) + 1, _PIXELS):
                    along = column * cos + ((x - x0) * cos + (y - y0) * sin)
                    aside = column * sin + ((x - x0) * sin - (y - y0) * cos)
                    beyond = vmax(vmax(-along, along - length), 0)
                    cover = vmin(vmax(reach - vsqrt(aside * aside + beyond * beyond), 0), 1) * opacity
                    cover = select(thirds < min(width - x, _PIXELS), cover, 0)
                    old = to_float(load(sheet, 3 * (y * width + x)))
                    store(sheet, 3 * (y * width + x), to_int(old + cover * (colour - old) + 0.5))
