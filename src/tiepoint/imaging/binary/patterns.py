"""The fields that ORB, BRISK and FREAK read, both for an angle and for their bits."""

import numpy as np

from tiepoint.imaging.binary.byte_pyramid import STEP
from tiepoint.imaging.binary.receptive_fields import LEVEL_BLUR, PIXEL, ReceptiveFields


def coarser(levels: int) -> float:
    """The blur, in σ, of fields that are read so many levels above the one on which a corner was found."""
    return LEVEL_BLUR * PIXEL * STEP**levels


def lattice(side: int, spacing: float) -> np.ndarray:
    """(side², 2) points around the origin, row by row."""
    return (np.indices((side, side)).reshape(2, -1).T[:, ::-1] - (side - 1) / 2) * spacing


def ring(radius: float, count: int, phase: float = 0) -> np.ndarray:
    """(count, 2) points at even angles; `phase` turns them by a share of their spacing."""
    angles = 2 * np.pi * (np.arange(count) + phase) / count
    return radius * np.c_[np.cos(angles), np.sin(angles)]


def all_pairs(fields: ReceptiveFields) -> tuple[np.ndarray, np.ndarray]:
    """(T, 2) indices of every two fields, and the (T, 2) steps from the first to the second."""
    pairs = np.transpose(np.triu_indices(len(fields.points), 1))
    return pairs, fields.points[pairs[:, 1]] - fields.points[pairs[:, 0]]


def _orb() -> ReceptiveFields:
    """Every second centre of a 5 × 5 window in a patch of 31 × 31 pixels, without the patch's corners."""
    points = lattice(14, 2 * PIXEL)
    return ReceptiveFields(points[np.hypot(*points.T) < 14.4 * PIXEL], coarser(4))


def _brisk() -> ReceptiveFields:
    """Rings of 10, 14, 15 and 20 around a centre, each blurred in proportion to its points' spacing."""
    radii, counts = np.array([0, 4.11, 6.94, 10.48, 15.3]) * PIXEL, np.array([1, 10, 14, 15, 20])
    blurs = 0.85 * radii * np.sin(np.pi / counts)
    blurs[0] = 0.7 * blurs[1]
    return ReceptiveFields(np.concatenate(list(map(ring, radii, counts))), blurs.repeat(counts))


def _freak() -> ReceptiveFields:
    """Seven staggered rings of six, widest first, and a centre. Fields grow with their ring, and overlap."""
    radii = 10 * STEP ** (-2.0 * np.arange(7))
    points = np.concatenate([*(ring(radius, 6, k / 2) for k, radius in enumerate(radii)), [[0, 0]]])
    return ReceptiveFields(points, 0.3 * np.r_[radii.repeat(6), radii[-1]])


ORB, BRISK, FREAK = _orb(), _brisk(), _freak()
