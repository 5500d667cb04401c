"""The angles of ORB, BRISK and FREAK. Each is the direction of a weighted sum of a few fields.

Rosin, "Measuring corner properties", 1999, gives ORB the intensity centroid. Leutenegger et al., 2011, and
Alahi et al., 2012, sum the gradients between pairs of their patterns' fields.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.vector import LANES, select, splat, to_float, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.binary import patterns
from tiepoint.imaging.binary.receptive_fields import PIXEL, ReceptiveFields, map_fields
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Refiner


def _centroid() -> tuple[ReceptiveFields, np.ndarray]:
    """A disc of radius 15 pixels. Cells on its rim count by how far they lie inside."""
    spacing = 3.5 * PIXEL
    points = patterns.lattice(9, spacing)
    shares = np.clip((15 * PIXEL - np.hypot(*points.T)) / spacing + 0.5, 0, 1)
    return ReceptiveFields(points[shares > 0], patterns.coarser(5)), (points * shares[:, None])[shares > 0]


def _gradient(fields: ReceptiveFields, chosen: np.ndarray, power: int) -> np.ndarray:
    """Each field's weight in the sum of some pairs' differences, each over a power of its length."""
    pairs, steps = (array[chosen] for array in patterns.all_pairs(fields))
    steps, weights = steps / np.hypot(*steps.T)[:, None] ** power, np.zeros_like(fields.points)
    np.add.at(weights, pairs[:, 1], steps)
    np.subtract.at(weights, pairs[:, 0], steps)
    return weights


def _long_pairs() -> tuple[ReceptiveFields, np.ndarray]:
    lengths = np.hypot(*patterns.all_pairs(patterns.BRISK)[1].T)
    return patterns.BRISK, _gradient(patterns.BRISK, lengths > 13.67 * PIXEL, 2)


def _symmetric_pairs() -> tuple[ReceptiveFields, np.ndarray]:
    """45 pairs: opposite fields of all seven rings, and those a third of a turn apart on the outer four."""
    first, second = patterns.all_pairs(patterns.FREAK)[0].T
    apart = np.where(first // 6 == second // 6, second - first, 0)
    chosen = (apart == 3) | (np.isin(apart, (2, 4)) & (first < 4 * 6))
    return patterns.FREAK, _gradient(patterns.FREAK, chosen, 1)


@dataclass(frozen=True)
class _Moment(Refiner):
    orients = True
    pattern: ClassVar[tuple[ReceptiveFields, np.ndarray]]  # and the (P, 2) weights of its fields

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        """The keypoints in their order, each once. Where the image is flat, a frame stays as it is."""
        fields, weights = self.pattern[0], self.pattern[1].astype(np.float32, order="C")
        frames = map_fields(space, keypoints, fields, lambda *chunk: _rotate(weights, *chunk), 4, np.float32)
        return Keypoints(keypoints.xy, frames.reshape(-1, 2, 2), keypoints.scores)


class Centroid(_Moment):
    """Rotates each frame towards the centroid of the intensities within 7.5 σ."""

    name = "centroid"
    pattern = _centroid()


class LongPairs(_Moment):
    """Rotates each frame along the mean gradient between the distant fields of BRISK's pattern."""

    name = "long-pairs"
    pattern = _long_pairs()


class SymmetricPairs(_Moment):
    """Rotates each frame along the mean gradient across the rings of FREAK's pattern."""

    name = "symmetric-pairs"
    pattern = _symmetric_pairs()


@kernel
def _rotate(weights: np.ndarray, samples: np.ndarray, frames: np.ndarray, rotated: np.ndarray) -> None:
    direction, count = local((2, LANES), np.float32), len(weights)
    for block in range(len(samples)):
        u = v = splat(0.0)
        first = load(samples, block * count * LANES)  # taken off, so that a flat patch gives exactly 0
        for k in range(count):
            value = to_float(load(samples, (block * count + k) * LANES) - first)
            u, v = u + value * item(weights, 2 * k), v + value * item(weights, 2 * k + 1)
        length = vsqrt(u * u + v * v)
        store(direction, 0, select(length > 0, u / length, 1))
        store(direction, LANES, select(length > 0, v / length, 0))
        for lane in range(LANES):
            i, cos, sin = block * LANES + lane, direction[0, lane], direction[1, lane]
            for k in (0, 2):
                along, across = item(frames, 6 * i + 2 + k), item(frames, 6 * i + 3 + k)
                rotated[i, k], rotated[i, k + 1] = along * cos + across * sin, across * cos - along * sin
