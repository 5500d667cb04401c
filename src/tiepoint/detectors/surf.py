"""SURF's detector (Bay, Tuytelaars and Van Gool, "SURF: speeded up robust features", 2006).

Boxes stand in for the Gaussian's second derivatives, so that an integral image gives any size at one cost.
Keypoints are the maxima of Dxx Dyy − (0.9 Dxy)² over position and size.

SURF is patented. US 8,165,401 (descriptor; filed on 30 April 2007), US 8,670,619 (detector), EP 1 850 270 and
EP 2 027 558 were granted. Twenty years from that filing end on 30 April 2027, and a US term can be extended,
so check the register of your country before you use it. No default does.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, Vector, to_float
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.duplicates import distinct
from tiepoint.detectors.blocks.extrema import locate_extrema
from tiepoint.detectors.refiners.sector import Sector
from tiepoint.imaging.octaves import Octave
from tiepoint.imaging.scale_space import OctaveTile, PreparedImage, tile_boxes
from tiepoint.roles import Detector, number

LOBES = (3, 5, 7, 9, 13, 17, 25, 33, 49, 65)  # a filter is three lobes wide; each octave adds two
_OCTAVES = len(LOBES) // 2 - 1
_UNITS = 1 << 14  # of intensity; the largest filter's sum then fits 32 bits
_BLOB = 0.175  # Dxx of a Gaussian blob of height 1, under the filter that suits it
_EDGE = 1e6  # the paper has no test for edges


@dataclass(frozen=True, kw_only=True)
class Surf(Detector):
    """Blobs of either polarity, from σ = 2 to 30 pixels, oriented by `Sector`.

    The filters are the paper's, 9 to 195 pixels wide. Each is compared with the next sizes among all of them,
    not within its octave, which would find many blobs twice. A frame's σ is that of the Gaussian blob that
    suits its filter: 1.45 times the paper's s.

    Attributes:
        contrast: the height of the faintest Gaussian blob kept, for an image that spans 0 to 1.
        upright: give every frame the angle 0, as U-SURF does.
    """

    name = "surf"
    steps = (Sector(),)
    contrast: float = number(0.01, 0, 1)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        count = max(sum(3 * lobe <= min(space.size) for lobe in LOBES[2::2]), 1)  # of octaves that fit
        count = min(count, _OCTAVES - int(math.log2(space.step)))
        if count < 1:
            return Keypoints.from_points([])
        pad = _reach(LOBES[2 * count + 1], 2 ** (count - 1))
        width, height = space.size
        rows = np.pad(np.arange(height), pad, "reflect")
        columns = np.pad(np.arange(width), (pad, pad + -width % 2 ** (count - 1)), "reflect")
        sums = np.empty((len(rows), len(columns)), np.int32)
        _integrate(space.grey, rows, columns, sums)
        return distinct([part for n in range(count) for part in self._search(space, sums, pad, n)])

    def _search(self, space: PreparedImage, sums: np.ndarray, pad: int, number: int) -> list[np.ndarray]:
        step, lobes = 2**number, np.array(LOBES[2 * number : 2 * number + 4])
        octave = Octave(-(-space.size[0] // step), -(-space.size[1] // step), step, 0, len(lobes))
        boxes, reach = tile_boxes(octave.width, octave.height), _reach(int(lobes[-1]), step)
        # With each row's columns grouped by their remainder, every step-th sample is the next in memory.
        rows, pitch = boxes[0][3] * step + 2 * reach, boxes[0][2] + 2 * reach // step
        x, y = np.array([_corners(lobe) for lobe in lobes.tolist()]).transpose(2, 0, 1) + reach
        offsets = (y * step + x % step) * pitch + x // step
        gains = 1 / (9 * _UNITS * _BLOB * lobes**2)
        # Two filters answer a Gaussian blob equally when it has the σ that suits their geometric mean.
        sizes = np.log([lobes[0], *np.sqrt(lobes[:-1] * lobes[1:]), lobes[-1]])

        def search(box: tuple[int, int, int, int]) -> np.ndarray:
            left, top, width, height = (length * step for length in box)
            seen = sums[top + pad - reach :, left + pad - reach :][: height + 2 * reach, : width + 2 * reach]
            seen = seen.reshape(len(seen), -1, step).transpose(0, 2, 1)
            grouped = scratch("integral", (rows, step, pitch), np.int32)
            grouped[: len(seen), :, : seen.shape[2]] = seen
            shape = len(lobes), box[3] + LANES + 1, (round_up(box[2], LANES) + 3 * LANES) | LANES
            tile = OctaveTile(octave, *box, scratch("levels", shape, np.float32), LANES)
            _respond(grouped, step * step * pitch, offsets, gains, tile.width, tile.height, tile.levels)
            found = locate_extrema(tile, tile.levels, float(self.contrast) ** 2, _EDGE, minima=False)
            found[:, 2] = 0.595 * np.exp(np.interp(found[:, 2], (0, 0.5, 1.5, 2.5, 3), sizes)) - 0.15
            found[:, 3] = np.sqrt(found[:, 3])
            return found

        return threads.run(search, boxes)


def _reach(lobe: int, step: int) -> int:
    """The reach of a filter beyond a tile, in pixels that make whole steps; with a row to spare."""
    return round_up(3 * lobe // 2 + 2 * step, step)


def _corners(lobe: int) -> list[tuple[int, int]]:
    """A filter's corners in the integral: the whole and the middle of Dxx and Dyy, then Dxy's squares."""
    whole, middle, across = (-(3 * lobe // 2), 3 * lobe // 2), (-(lobe // 2), lobe // 2), (1 - lobe, lobe - 1)
    before, after = (-lobe, -1), (1, lobe)
    boxes = [(whole, across), (middle, across), (across, whole), (across, middle)]
    boxes += [(before, before), (after, after), (before, after), (after, before)]
    return [
        (x, y)
        for columns, rows in boxes
        for y in (rows[0] - 1, rows[1])
        for x in (columns[0] - 1, columns[1])
    ]


@kernel
def _integrate(grey: np.ndarray, rows: np.ndarray, columns: np.ndarray, sums: np.ndarray) -> None:
    """Sums of these rows and columns, up to and including each. They wrap, which leaves differences exact."""
    width = len(columns)
    for y in range(len(rows)):
        source, line, total = grey[rows[y]], sums[y], 0
        for x in range(width):
            total += int((item(source, item(columns, x)) + 1) * _UNITS + 0.5)
            line[x] = total + (item(sums, (y - 1) * width + x) if y else 0)


@kernel(inline=True)
def _box(sums: np.ndarray, at: int, corners: np.ndarray, box: int) -> Vector:
    above = load(sums, at + item(corners, 4 * box + 1)) - load(sums, at + item(corners, 4 * box))
    return load(sums, at + item(corners, 4 * box + 3)) - load(sums, at + item(corners, 4 * box + 2)) - above


@kernel
def _respond(
    sums: np.ndarray,
    down: int,
    offsets: np.ndarray,
    gains: np.ndarray,
    width: int,
    height: int,
    planes: np.ndarray,
) -> None:
    """Fills a tile whose inset is `LANES`. Its rows lie `down` apart in `sums`."""
    levels, rows, stride = planes.shape
    for y in range(-1, height + 1):
        for level in range(levels):
            corners, target = offsets[level], (level * rows + LANES + y) * stride + LANES
            for x in range(-1, width + 1, LANES):
                at = y * down + x
                xx = _box(sums, at, corners, 0) - _box(sums, at, corners, 1) * 3
                yy = _box(sums, at, corners, 2) - _box(sums, at, corners, 3) * 3
                xy = _box(sums, at, corners, 4) + _box(sums, at, corners, 5)
                mixed = to_float(xy - _box(sums, at, corners, 6) - _box(sums, at, corners, 7)) * 0.9
                store(planes, target + x, (to_float(xx) * to_float(yy) - mixed * mixed) * gains[level] ** 2)
