"""What two images have in common under a homography, and lattices of blocks over it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.transfer import transfer_keypoints
from tiepoint.matching.areas.blocks import BlockMatches, match_blocks
from tiepoint.matching.areas.channels import ImagePair, tile_centres

CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
_PROBES = 28  # along each side
_UNIT_SQUARE = (np.dstack(np.meshgrid(*[np.arange(_PROBES)] * 2)).reshape(-1, 2) + 0.5) / _PROBES
_STEEPEST = 16.0  # times as coarse as the other image, in any direction


class Lattice(NamedTuple):
    """A lattice of blocks. Lengths are in samples.

    Attributes:
        samples: along the side of a square with the overlap's area, unless the images have fewer pixels.
        side, pitch: of a block, and the least from one to the next.
        most: about so many blocks at most.
    """

    samples: int
    side: int
    pitch: int
    most: int = 256


@dataclass(frozen=True, eq=False)
class CommonArea:
    """The overlap, in working coordinates whose unit is a pixel of the coarser image in each direction.

    Attributes:
        matrix: from a to b, with the sign that gives the overlap a positive depth.
        axes: 2×2, from working coordinates to a's.
        low, high, area: its bounding box and its area.
        probes: (N, 2) pixels of a, spread evenly over it.
    """

    images: ImagePair
    matrix: np.ndarray
    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray
    area: float
    probes: np.ndarray

    @classmethod
    def of(
        cls, images: ImagePair, matrix: np.ndarray, within: np.ndarray | None = None
    ) -> "CommonArea | None":
        """The overlap, if there is one; or its part inside the bounding box of some points of a."""
        if not np.isfinite(matrix).all() or not (determinant := np.linalg.det(matrix)):
            return None
        sizes = [np.array(image.size) for image in images]
        if within is None:  # either image may be a small part of the other
            with np.errstate(all="ignore"):
                within = np.vstack(
                    [_UNIT_SQUARE * sizes[0], transfer(np.linalg.inv(matrix), _UNIT_SQUARE * sizes[1])]
                )
        for sign in np.sign(determinant), -np.sign(determinant):  # the second is a mirror's
            if (seen := _shared(images, sign * matrix, within)).any():
                break
        else:
            return None
        matrix, within = sign * matrix, within[seen]
        low, extent = within.min(0), np.ptp(within, axis=0)
        probes = low + extent * (0.5 + (_UNIT_SQUARE - 0.5) * (_PROBES + 2) / _PROBES)
        if len(probes := probes[_shared(images, matrix, probes)]) < _PROBES:
            return None
        area = len(probes) * extent.prod() * (_PROBES + 2) ** 2 / _PROBES**4
        centre = Keypoints.from_points(probes.mean(0, keepdims=True), scales=1.0)
        _, stretch, directions = np.linalg.svd(transfer_keypoints(centre, matrix).frames[0])
        axes = directions.T * (1 / stretch.clip(1 / _STEEPEST, 1)) @ directions
        working = probes @ np.linalg.inv(axes)
        area /= np.linalg.det(axes)
        return cls(images, matrix, axes, working.min(0), working.max(0), area, probes) if area >= 1 else None

    def distance(self, other: np.ndarray, quantile: float) -> float:
        """How far apart this matrix and another put its points, in pixels of b."""
        gaps = np.hypot(*(transfer(self.matrix, self.probes) - transfer(other, self.probes)).T)
        return float(np.quantile(gaps, quantile))

    def spacing(self, samples: float) -> float:
        """The distance between samples at which it has so many, or fewer if the images have no more."""
        return max(math.sqrt(self.area / samples), self.images[0].finest)

    def spacing_of(self, blocks: BlockMatches) -> float:
        """The distance between the samples of some of its blocks."""
        return float(blocks.a.scales[0] / math.sqrt(np.linalg.det(self.axes)))

    def sees(self, points: np.ndarray) -> np.ndarray:
        """(N,) bool: whether image b shows each of some points, which are in a's coordinates."""
        return self.images[1].holds(_ahead(self.matrix, points))

    def blocks(self, level: Lattice) -> BlockMatches:
        """The matches of a level's blocks."""
        spacing = self.spacing(level.samples**2)
        pitch = max(level.pitch, math.sqrt(self.area / level.most) / spacing)
        return match_blocks(self.images, *self.lattice(spacing, pitch), level.side)

    def lattice(self, spacing: float, pitch: float) -> tuple[Keypoints, Keypoints]:
        """Places in both images, `pitch` samples apart, with frames whose unit is one sample."""
        step, middle = spacing * pitch, (self.low + self.high) / 2
        counts = np.maximum(np.rint((self.high - self.low) / step), 1)
        lines = [middle[k] + (np.arange(n) - (n - 1) / 2) * step for k, n in enumerate(counts)]
        xy = np.dstack(np.meshgrid(*lines)).reshape(-1, 2) @ self.axes
        xy = xy[_shared(self.images, self.matrix, xy)]
        a = Keypoints(xy, np.broadcast_to(self.axes * spacing, (len(xy), 2, 2)), np.ones(len(xy)))
        return a, transfer_keypoints(a, self.matrix)

    def resampled(self, spacing: float) -> tuple[np.ndarray, np.ndarray]:
        """Both images over the bounding box, on one grid. NaN lies outside either."""
        width, height = np.ceil((self.high - self.low) / spacing).astype(int) + 1
        tiles = tile_centres((height, width))
        xy = (self.low + tiles.xy * spacing) @ self.axes
        a = Keypoints(xy, tiles.frames @ self.axes * spacing, tiles.scores)
        seen = np.isfinite(_ahead(self.matrix, xy)).all(1)
        b = transfer_keypoints(a[np.where(seen, np.arange(len(a)), seen.argmax())], self.matrix)
        first, second = (x.resampled(at, (height, width)) for x, at in zip(self.images, (a, b), strict=True))
        gaps = np.isnan(first) | np.isnan(second)
        first[gaps] = second[gaps] = np.nan
        return first, second


def _ahead(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / np.where(mapped[:, 2:] > 0, mapped[:, 2:], np.nan)


def _shared(images: ImagePair, matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return images[0].holds(points) & images[1].holds(_ahead(matrix, points))
