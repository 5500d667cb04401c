"""Maximally stable colour regions (Forssén 2007).

Neighbouring pixels are as far apart as Σ (a - b)² / (a + b) over their channels, which suits photon noise.
These distances are blurred, and pixels cluster under a rising threshold. Its steps are the quantiles of a χ²
distribution with the distances' mean, so each closes about as many links. A region is stable while no step
grows it by more than a small factor. It is taken where it has grown most slowly, and its score is its margin:
the rise of the threshold that it outlasts.

The colours are the image's hues at the normalised intensity, so that gain and depth do not matter, and the
least margin is relative to the mean distance. The paper's growth limit is 1.01; 1.03 matches better here.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item
from tiepoint.detectors.blocks.regions import RegionDetector, Regions
from tiepoint.imaging.blur import gaussian_taps
from tiepoint.imaging.intensity import LUMA
from tiepoint.imaging.regions.components import NONE, component_tree
from tiepoint.imaging.scale_space import PreparedImage, blur_tile, tile_boxes
from tiepoint.roles import number

STEPS = 200
DARK = 0.01  # added to a + b, so that noise in black makes no edges
_TABLE, _PER_MEAN = 2048, 512  # the table of steps is indexed by 512 √(distance / mean)
_STRIP_PIXELS = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Mscr(RegionDetector):
    """Regions of even colour or grey.

    Unlike MSER, it finds those that are neither darker nor brighter than all around them. A huge image,
    which is read in tiles, and the tilted views of `match` give it only their grey.

    Attributes:
        blur: σ of the Gaussian on the distances, in pixels. Regions end up to 3σ inside their outline.
        growth: a region that grows by more than this factor in one step is a new region.
        margin: the least that is kept, in mean distances. The default is low, so that `max_features` decides.
    """

    name = "mscr"
    blur: float = number(0.7, 0, 8)
    growth: float = number(1.03, 1)
    margin: float = number(0.01, 0)

    def _find(self, space: PreparedImage) -> list[Regions]:
        (down, across), mean, thresholds = _steps(space, self.blur)
        tree = component_tree(down, across, self.min_area // 2)
        margins, areas = np.zeros(len(tree.levels), np.float32), tree.moments[:, 0].copy()
        _measure(tree.levels, tree.parents, tree.heirs, areas, thresholds, float(self.growth), margins)
        return [self._choose(tree, np.where(margins > self.margin, margins * np.float32(mean), 0), 1)]


def _steps(space: PreparedImage, blur: float) -> tuple[list[np.ndarray], float, np.ndarray]:
    """The steps at which the links down and across close, the mean distance, and the steps' thresholds."""
    links, channels = _distances(space)
    for k in range(len(links)):  # in turn, so that the first sharp copy is freed early
        links[k] = _blurred(links[k], blur)
    total = sum(float(part.sum(dtype=np.float64)) for part in links)
    mean = total / max(sum(part.size for part in links), 1)
    table, thresholds = _quantiles(channels)

    def steps_of(distances: np.ndarray) -> np.ndarray:
        steps = np.empty(distances.shape, np.uint8)
        _look_up(distances.reshape(-1), 1 / max(mean, 1e-20), table, steps.reshape(-1))
        return steps

    return threads.run(steps_of, links), mean, thresholds


def _distances(space: PreparedImage) -> tuple[list[np.ndarray], int]:
    """The colour distances to the next pixel below and to the right; and over how many channels."""
    image, grey, (width, height) = space.image, space.grey, space.size
    # Each strip also reads the first row of the next.
    strips = [slice(top, bottom + 1) for top, bottom in threads.spans(height, _STRIP_PIXELS // width + 1)]
    coloured, black = image.bands in (3, 4) and image.band is None, 0.0
    if coloured:
        coloured = any((planes[1:] != planes[0]).any() for planes in (_colours(space, s) for s in strips))
    if coloured and image.pixels.dtype.kind not in "bu":
        black = min(*threads.run(lambda rows: float(_colours(space, rows).min()), strips), 0.0)
    down, across = np.empty((height - 1, width), np.float32), np.empty((height, width - 1), np.float32)

    def work(rows: slice) -> None:
        planes = np.maximum(grey[rows], 0).reshape(1, -1)
        if coloured:
            shades, planes = planes[0], _colours(space, rows).reshape(3, -1)
            _shade(planes, black, shades)
        below, beside = sums = scratch("distances", (2, planes.shape[1]), np.float32)
        sums.fill(0)
        for plane in planes:
            _add_distances(plane[:-width], plane[width:], below)
            _add_distances(plane[:-1], plane[1:], beside)
        own = slice(rows.start, rows.stop - 1)
        down[own] = below.reshape(-1, width)[:-1]
        across[own] = beside.reshape(-1, width)[: own.stop - own.start, :-1]

    threads.run(work, strips)
    return [down, across], 3 if coloured else 1


def _colours(space: PreparedImage, rows: slice) -> np.ndarray:
    """(3, rows, W) float32 scratch: red, green and blue, or 0 where there is no data."""
    pixels = space.image.pixels[rows, :, :3]
    planes = scratch("colour planes", (3, *pixels.shape[:2]), np.float32)
    with np.errstate(over="ignore"):
        planes[:] = pixels.transpose(2, 0, 1)
    if space.valid is not None:
        planes[:, ~space.valid[rows]] = 0
    return planes


def _blurred(sharp: np.ndarray, blur: float) -> np.ndarray:
    if not (blur and sharp.size):
        return sharp
    taps, result = gaussian_taps(blur), np.empty_like(sharp)

    def work(box: tuple[int, int, int, int]) -> None:
        x, y, width, height = box
        planes, inset = blur_tile(sharp, box, taps[None], np.array([len(taps) - 1]), 0)
        result[y : y + height, x : x + width] = planes[1, inset : inset + height, inset : inset + width]

    threads.run(work, tile_boxes(sharp.shape[1], sharp.shape[0]))
    return result


@functools.cache
def _quantiles(channels: int) -> tuple[np.ndarray, np.ndarray]:
    """The table of steps, and the distance in means at which each step starts. The last has no end."""
    roots = (np.arange(_TABLE) + 0.5) / _PER_MEAN
    shares = np.cumsum(roots ** (channels - 1) * np.exp(-channels * roots**2 / 2))  # of χ, which has no pole
    shares *= STEPS / shares[-1]
    starts = np.interp(np.arange(STEPS + 1), np.r_[0, shares], np.arange(_TABLE + 1) / _PER_MEAN) ** 2
    return np.minimum(shares, STEPS - 1).astype(np.uint8), starts


@kernel
def _shade(planes: np.ndarray, black: float, grey: np.ndarray) -> None:
    """Scales each pixel's colour to the luma `grey`."""
    for i in range(len(grey)):
        red, green, blue = planes[0, i] - black, planes[1, i] - black, planes[2, i] - black
        luma = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
        gain, fill = (grey[i] / luma, 0.0) if luma > 0 else (0.0, np.float64(grey[i]))
        planes[0, i], planes[1, i], planes[2, i] = red * gain + fill, green * gain + fill, blue * gain + fill


@kernel
def _add_distances(a: np.ndarray, b: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(a)):
        sums[i] += (a[i] - b[i]) * (a[i] - b[i]) / (a[i] + b[i] + np.float32(DARK))


@kernel
def _look_up(distances: np.ndarray, per_mean: float, table: np.ndarray, steps: np.ndarray) -> None:
    for i in range(len(distances)):
        place = np.sqrt(distances[i] * np.float32(per_mean)) * np.float32(_PER_MEAN)
        steps[i] = item(table, np.int32(place) if place < _TABLE else _TABLE - 1)


@kernel
def _measure(
    levels: np.ndarray,
    parents: np.ndarray,
    heirs: np.ndarray,
    areas: np.ndarray,
    thresholds: np.ndarray,
    growth: float,
    margins: np.ndarray,
) -> None:
    """Follows each run of slow growth, and gives its margin to the node that has grown most slowly."""
    for first in range(len(levels)):
        if heirs[first] != NONE and areas[first] <= growth * areas[heirs[first]]:
            continue
        node, best, slowest, start = first, first, np.inf, thresholds[levels[first]]
        while True:
            parent = parents[node]
            margin = thresholds[STEPS if parent == NONE else levels[parent]] - start
            slope = (areas[node] - areas[first] + 1) / margin
            if slope < slowest:
                best, slowest = node, slope
            if parent == NONE or heirs[parent] != node or areas[parent] > growth * areas[node]:
                break
            node = parent
        margins[best] = margin
