"""Contour SIFT (Forssén and Lowe, "Shape descriptors for maximally stable extremal regions", 2007).

SIFT of a region's own binary mask, which neither the light nor the region's surroundings change. Dark regions
are drawn dark and bright ones bright, so that the two do not match. Unlike the paper, it takes the angle from
the keypoint's frame, and compares by Hellinger's distance, as RootSIFT does, in place of χ². MSER's outlines
suit it better than MSCR's, which are smoothed.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, load_pairs, local, store
from tiepoint.compute.pixels import load_squares
from tiepoint.compute.vector import LANES, select, splat, to_float, to_int, vmax, vmin
from tiepoint.core.errors import TiepointError
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.sift import SIDE, RootSift
from tiepoint.detectors.blocks.regions import RegionDetector, Regions
from tiepoint.detectors.mscr import Mscr
from tiepoint.detectors.mser import Mser
from tiepoint.imaging.sampler import from_blocks, to_blocks
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor

FINE = 2 * SIDE  # the mask is drawn at twice SIFT's resolution
RADIUS = 1.2 * np.sqrt(2) * SIDE / 16  # of the patch in σ: SIFT's cells span 1.2 times the ellipse
BLUR = 0.8  # in SIFT's samples
TOLERANCE = 0.05  # in pixels, between a keypoint and its region's centre and σ
_BLOCKS = 8  # drawn at once
_STRIP_PIXELS = 1 << 16


def _shrinking() -> np.ndarray:
    """(SIDE, FINE): the weights that blur and halve a line of the mask."""
    weights = np.exp(-0.5 * (((np.arange(FINE) - 0.5) / 2 - np.arange(SIDE)[:, None]) / BLUR) ** 2)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


SHRINKING = _shrinking()


@dataclass(frozen=True, kw_only=True)
class ContourSift(Descriptor):
    """128 bytes that describe a region's shape.

    Keypoints do not carry their regions, so each is looked up by its centre and σ among those of the image.

    Attributes:
        detector: the one that found the keypoints. A method that names one sets this. `None` tries "mser"
            and then "mscr", at their defaults.
        negative: describe each region as the negative image shows it.
    """

    name = "contour-sift"
    ratio = 0.8
    detector: RegionDetector | None = None
    negative: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.detector, RegionDetector | None):
            name = getattr(self.detector, "name", self.detector)
            raise TiepointError(f"contour-sift describes regions, and {name!r} finds none; use mser or mscr")

    @property
    def default_detector(self) -> RegionDetector:
        return self.detector or Mser()

    def paired_with(self, detector: Any) -> "ContourSift":
        """This descriptor for the regions of a detector."""
        return replace(self, detector=detector)

    def negated(self) -> "ContourSift":
        """This descriptor for the negative image. It reads the original, whose regions the keypoints are."""
        return replace(self, negative=not self.negative)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, 128) uint8. Keypoints that are no regions of the image are refused."""
        rows, waiting = np.empty((len(keypoints), 128), np.uint8), np.arange(len(keypoints))
        detectors = [self.detector] if self.detector else [Mser(), Mscr()]
        for detector in detectors:
            if len(waiting):
                parts, missing = detector.regions(space), keypoints[waiting]
                numbers = _look_up(detector.detect(space), missing)
                for part in parts:
                    own = (numbers >= 0) & (numbers < len(part.keypoints))
                    rows[waiting[own]] = self._shapes(part, numbers[own], missing[own])
                    waiting, missing = waiting[~own], missing[~own]
                    numbers = numbers[~own] - len(part.keypoints)
        if len(waiting):
            raise TiepointError(
                f"contour-sift describes regions, and {len(waiting)} of the keypoints are none that "
                f"{' or '.join(detector.name for detector in detectors)} finds in this image; if their "
                "detector had options, give it in the method: [detector, 'contour-sift']"
            )
        return rows

    def _shapes(self, regions: Regions, numbers: np.ndarray, keypoints: Keypoints) -> np.ndarray:
        if not len(numbers):
            return np.empty((0, 128), np.uint8)
        frames = to_blocks(np.hstack([keypoints.xy, keypoints.frames.reshape(-1, 4) * (2 * RADIUS / FINE)]))
        # `to_blocks` gives float32, which could not hold every place; so it moves the integers' bits.
        extents = to_blocks(regions.extents[numbers].view(np.float32)).view(np.int32)
        levels, places = regions.pixel_levels, _pixel_places(regions)
        shade = float(-regions.sign if self.negative else regions.sign)

        def work(span: tuple[int, int]) -> np.ndarray:
            masks = scratch("masks", (span[1] - span[0], FINE, FINE, LANES), np.float32)
            _draw(levels, places, frames[slice(*span)], extents[slice(*span)], shade, masks)
            patches = SHRINKING @ (SHRINKING @ masks.reshape(len(masks), FINE, -1)).reshape(-1, FINE, LANES)
            return RootSift().words(patches.reshape(len(masks), -1, LANES))

        words = np.concatenate(threads.run(work, threads.spans(len(frames), _BLOCKS)))
        return np.ascontiguousarray(from_blocks(words, len(numbers))).view(np.uint8)


def _pixel_places(regions: Regions) -> np.ndarray:
    """(H, W) int32. In strips, since `take` first widens all its indices to 64 bits."""
    branches = regions.pixel_branches
    places = np.empty(branches.shape, np.int32)

    def work(span: tuple[int, int]) -> None:
        places[slice(*span)] = regions.places.take(branches[slice(*span)])

    threads.run(work, threads.spans(len(branches), _STRIP_PIXELS // branches.shape[1] + 1))
    return places


def _look_up(found: Keypoints, wanted: Keypoints) -> np.ndarray:
    """The row in `found` of each wanted keypoint, or -1."""
    from scipy.spatial import KDTree

    with np.errstate(over="ignore", invalid="ignore"):
        places = [np.nan_to_num(np.c_[side.xy, side.scales]) for side in (found, wanted)]
    distances, rows = KDTree(places[0]).query(places[1], distance_upper_bound=TOLERANCE)
    return np.where(np.isfinite(distances), rows, -1)


@kernel
def _draw(
    levels: np.ndarray,
    places: np.ndarray,
    frames: np.ndarray,
    extents: np.ndarray,
    shade: float,
    masks: np.ndarray,
) -> None:
    """Samples each lane's region bilinearly. No region reaches the image's edge, which repeats beyond it."""
    height, width = levels.shape
    addresses = local((2, LANES), np.int32)
    for block in range(len(frames)):
        frame, extent, mask = frames[block], extents[block], masks[block]
        level, start, stop = load(extent, 0), load(extent, LANES), load(extent, 2 * LANES)
        for i in range(FINE * FINE):
            u, v = i % FINE - (FINE - 1) / 2, i // FINE - (FINE - 1) / 2
            x = load(frame, 0) + load(frame, 2 * LANES) * u + load(frame, 3 * LANES) * v
            y = load(frame, LANES) + load(frame, 4 * LANES) * u + load(frame, 5 * LANES) * v
            x, y = vmin(vmax(x, 0.0), width - 1), vmin(vmax(y, 0.0), height - 1)
            column, row = vmin(to_int(x), width - 2), vmin(to_int(y), height - 2)
            across, down, total = x - to_float(column), y - to_float(row), splat(0.0)
            store(addresses, 0, row * width + column)
            store(addresses, LANES, (row + 1) * width + column)
            square = load_squares(levels, 0, addresses, 0)
            for below in range(2):
                level_a, level_b = square >> 16 * below & 255, square >> 16 * below + 8 & 255
                place_a, place_b = load_pairs(places, below * width, addresses, 0)
                a = select((level_a <= level) & (place_a >= start) & (place_a < stop), 1 - across, 0)
                b = select((level_b <= level) & (place_b >= start) & (place_b < stop), across, 0)
                total += (a + b) * (down if below else 1 - down)
            store(mask, i * LANES, total * shade)
