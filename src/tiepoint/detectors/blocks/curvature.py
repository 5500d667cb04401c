"""The trace and the determinant of the Hessian, on the levels of a tile.

Both are normalised for scale (Lindeberg 1998), and so that a Gaussian blob of height h gives ∓h and h².
"""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES
from tiepoint.detectors.blocks.extrema import locate_extrema
from tiepoint.imaging.scale_space import OctaveTile

MARGIN = 2  # a response is needed one pixel outside a tile, and reads one more
STENCIL = 1 / 6  # the variance of the blur that a second difference adds


def curvature(tile: OctaveTile, level: int, response: np.ndarray, *, determinant: bool) -> None:
    """Fills a plane with a level's trace or determinant, to one pixel outside the tile."""
    # With half the stencil's variance here, a blob peaks at the same σ in every octave.
    gain = 4 * (float(tile.octave.sigma(level) / tile.octave.step) ** 2 + STENCIL / 2)
    _respond(tile.levels[level], tile.inset, tile.width, tile.height, gain, determinant, response)


def find_blobs(tile: OctaveTile, contrast: float, edge: float, *, determinant: bool) -> np.ndarray:
    """(N, 4): x, y, σ and contrast of the extrema over position and scale. It overwrites the levels."""
    for level in reversed(range(len(tile.levels) - 1)):
        curvature(tile, level, tile.levels[level + 1], determinant=determinant)
    least = float(contrast) ** (2 if determinant else 1)
    found = locate_extrema(tile, tile.levels[1:], least, float(edge), minima=not determinant)
    found[:, 2] = tile.octave.sigma(found[:, 2])
    if determinant:
        found[:, 3] = np.sqrt(found[:, 3])
    return found


@kernel
def _respond(
    image: np.ndarray,
    inset: int,
    width: int,
    height: int,
    gain: float,
    determinant: bool,
    response: np.ndarray,
) -> None:
    stride = image.shape[1]
    for y in range(inset - 1, inset + height + 1):
        for at in range(y * stride + inset - LANES, y * stride + inset + width + 1, LANES):
            twice = load(image, at) * 2
            across = load(image, at - 1) + load(image, at + 1) - twice
            down = load(image, at - stride) + load(image, at + stride) - twice
            falling = load(image, at - stride - 1) + load(image, at + stride + 1) - twice
            rising = load(image, at - stride + 1) + load(image, at + stride - 1) - twice
            # This blurs each difference as much sideways as it does itself lengthways, so no axis stands out.
            sideways = ((falling + rising) - (across + down) * 2) * (1 / 12)
            xx, yy, xy = across + sideways, down + sideways, (falling - rising) * 0.25
            if determinant:
                store(response, at, (xx * yy - xy * xy) * (gain * gain))
            else:
                store(response, at, (xx + yy) * (gain / 2))
