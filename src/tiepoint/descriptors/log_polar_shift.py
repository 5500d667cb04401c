"""The scale and rotation between matched points, from the shift between their log-polar patches."""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.matches import Matches
from tiepoint.core.values import Value
from tiepoint.descriptors.blocks.rows import MIDDLE
from tiepoint.descriptors.log_polar import ANGLES, RINGS, STEP, WIDTH

_MOST_RINGS = 5  # half of the rings still overlap
_FINER = 4  # angles tried for each one sampled
_BATCH = 512


@dataclass(frozen=True, eq=False, repr=False)
class ScaleAndRotation(Value):
    """The scale and rotation with which the neighbourhood of each point of a appears in b.

    Attributes:
        scales: (M,) how many times larger.
        angles: (M,) how far rotated, in radians from +x towards +y, within ±π.
        correlations: (M,) of the two patches at that shift, up to 1; 0 where one is flat.
    """

    scales: np.ndarray
    angles: np.ndarray
    correlations: np.ndarray

    def __len__(self) -> int:
        return len(self.scales)

    def __repr__(self) -> str:
        return f"ScaleAndRotation({len(self)})"


def scale_and_rotation(a: Features, b: Features, matches: Matches | None = None) -> ScaleAndRotation:
    """The scale and rotation from image a to image b at each match, by correlating "log-polar" features.

    The keypoints need no scale or angle of their own. It finds any rotation, and any scale within three
    times of the one that their frames suggest.

    Args:
        matches: the pairs to measure. Without them, row i of a goes with row i of b.

    Returns:
        The `scales`, `angles` and `correlations` of the matches.

    Example:
        local = tp.scale_and_rotation(a, b, tp.match_descriptors(a, b))
    """
    for features in a, b:
        name = features.descriptor.partition("@")[0] if isinstance(features, Features) else None
        if name != "log-polar" or features.descriptors.shape[1] != WIDTH:
            raise TiepointError(
                f"scale_and_rotation needs features of the descriptor 'log-polar', not {features!r:.60}"
            )
    if a.descriptor != b.descriptor:
        raise TiepointError(f"cannot correlate {a.descriptor} with {b.descriptor}")
    if matches is not None:
        if not isinstance(matches, Matches):
            raise TiepointError(f"matches must be Matches, not {type(matches).__name__}")
        if ((matches.indices < 0) | (matches.indices >= (len(a), len(b)))).any():
            raise TiepointError(f"the matches name rows beyond the {len(a)} and {len(b)} features")
        a, b = a[matches.indices[:, 0]], b[matches.indices[:, 1]]
    if len(a) != len(b):
        raise TiepointError(f"without matches, the features must be equally many, not {len(a)} and {len(b)}")
    batches = [slice(*span) for span in threads.spans(len(a), _BATCH)]
    parts = threads.run(lambda rows: _shifts(a.descriptors[rows], b.descriptors[rows]), batches)
    growth, rotation, correlations = np.hstack([np.empty((3, 0)), *parts])
    cos, sin = np.cos(rotation), np.sin(rotation)
    between = np.exp(growth)[:, None, None] * np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)
    local = b.keypoints.frames @ between @ np.linalg.pinv(a.keypoints.frames.astype(np.float64))
    angles = np.arctan2(local[:, 1, 0] - local[:, 0, 1], local[:, 0, 0] + local[:, 1, 1])
    return ScaleAndRotation(np.sqrt(abs(np.linalg.det(local))), angles, correlations)


def _shifts(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(3, M): the logarithm of the scale and the angle between two sets of rows, and their correlation."""
    a, b = (rows.reshape(-1, RINGS, ANGLES, 2).astype(np.float64) - MIDDLE for rows in (a, b))
    energy_a, energy_b = ((rows**2).sum((2, 3)) for rows in (a, b))
    waves_a, waves_b = np.fft.rfft(a, axis=2).conj(), np.fft.rfft(b, axis=2)
    waves_a[:, :, -1] /= 2  # on the finer circle, the highest frequency counts twice
    layers = []
    for shift in range(-_MOST_RINGS, _MOST_RINGS + 1):  # only the angle wraps round
        i, j = slice(max(-shift, 0), RINGS - max(shift, 0)), slice(max(shift, 0), RINGS - max(-shift, 0))
        product = np.einsum("mrfc,mrfc->mf", waves_a[:, i], waves_b[:, j])
        length = np.sqrt(np.maximum(energy_a[:, i].sum(1) * energy_b[:, j].sum(1), 1))
        layers.append(np.fft.irfft(product, _FINER * ANGLES) * (_FINER / length[:, None]))
    table, rows = np.stack(layers, 1), np.arange(len(a))
    ring, angle = np.divmod(table[:, 1:-1].reshape(len(a), -1).argmax(1), _FINER * ANGLES)
    ring, following = ring + 1, (angle + 1) % (_FINER * ANGLES)
    best = table[rows, ring, angle]
    growth = ring - _MOST_RINGS + _vertex(table[rows, ring - 1, angle], best, table[rows, ring + 1, angle])
    rotation = angle + _vertex(table[rows, ring, angle - 1], best, table[rows, ring, following])
    return np.stack([growth * STEP, rotation * STEP / _FINER, np.minimum(best, 1)]) * (best > 0)


def _vertex(before: np.ndarray, peak: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The peak of the parabola through three equally spaced values, within half a step of the middle."""
    return np.clip((after - before) / np.maximum(4 * peak - 2 * (before + after), 1e-9), -0.5, 0.5)
