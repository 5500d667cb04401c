"""OpenCV's `KeyPoint` and `DMatch`.

Positions agree with ours. A keypoint's size is 2σ, and its angle turns the same way, in degrees.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.core.errors import TiepointError, check_range
from tiepoint.core.extras import require
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.formats.interchange.conventions import narrowed

_FIRST_SIZE, _LAYERS = 3.2, 3  # of OpenCV's SIFT: the size at layer 0 of octave 0, and layers an octave
_NO_ANGLE = -1


def to_opencv(result: Keypoints | Features | Matches) -> Any:
    """What OpenCV's own calls would return.

    `Keypoints` become a tuple of `KeyPoint`, which keeps no affine shape. `Features` become that tuple and
    an array, float32 unless it holds bits. `Matches` become a tuple of `DMatch` whose distance is one minus
    the score.
    """
    cv2 = require("cv2")
    if isinstance(result, Features):
        kind = np.uint8 if result.metric == "hamming" else np.float32
        return to_opencv(result.keypoints), result.descriptors.astype(kind)
    if isinstance(result, Matches):
        return dmatches(result.indices[:, 0], result.indices[:, 1], 1 - result.scores)
    if not isinstance(result, Keypoints):
        raise TiepointError(f"expected Keypoints, Features or Matches, not {type(result).__name__}")
    sizes, degrees = 2 * result.scales, np.degrees(result.angles) % 360
    degrees[degrees == 360] = 0  # from rounding, just below zero
    columns = *result.xy.T, sizes, degrees, result.scores, _packed_octaves(sizes)
    return tuple(map(cv2.KeyPoint, *(column.data for column in columns)))  # lists would outgrow the caches


def from_opencv(
    keypoints: Sequence[Any], descriptors: ArrayLike | None = None, *, span: float = 2.0
) -> Keypoints | Features:
    """`Keypoints`, or `Features` if there are descriptors.

    Args:
        descriptors: bytes count as bit strings unless there are 128 of them, as in SIFT.
        span: how many σ a keypoint's size is. SIFT's is 2; ORB's is its whole patch, about 16.
    """
    check_range("span", span, 0, above=True)
    try:
        table = np.array([(*k.pt, k.size, k.angle, k.response) for k in keypoints]).reshape(-1, 5)
    except (AttributeError, TypeError):
        raise TiepointError("keypoints must be a sequence of cv2.KeyPoint") from None
    sizes, degrees, scores = table[:, 2:].T
    angles = np.radians(np.where(degrees == _NO_ANGLE, 0, degrees))
    found = Keypoints.from_points(table[:, :2], scales=sizes / span, angles=angles, scores=scores)
    if descriptors is None:
        return found
    rows = np.asarray(descriptors)
    bits = rows.dtype == np.uint8 and rows.shape[-1:] != (128,)
    return Features(found, narrowed(rows), "hamming" if bits else "l2")


def matches_from_opencv(matches: Sequence[Any]) -> Matches:
    """`Matches` from a sequence of `DMatch`. Scores fall from 1 at no distance to 0 at the largest."""
    try:
        table = np.array([(m.queryIdx, m.trainIdx, m.distance) for m in matches]).reshape(-1, 3)
    except (AttributeError, TypeError):
        raise TiepointError("matches must be a flat sequence of cv2.DMatch") from None
    return Matches(table[:, :2].astype(np.int64), 1 - table[:, 2] / (table[:, 2].max(initial=0) or 1))


def dmatches(query: np.ndarray, train: np.ndarray, distances: np.ndarray) -> tuple[Any, ...]:
    """A `DMatch` for each row, all into image 0."""
    columns = query.tolist(), train.tolist(), [0] * len(query), distances.tolist()
    return tuple(map(require("cv2").DMatch, *columns))


def _packed_octaves(sizes: np.ndarray) -> np.ndarray:
    """Octave, layer and offset in a byte each: OpenCV's `compute` picks its pyramid level by them."""
    steps = _LAYERS * np.log2(np.maximum(sizes, 1e-6) / _FIRST_SIZE)
    nearest = np.maximum(np.rint(steps), -_LAYERS).astype(np.int64)
    octaves = np.maximum((nearest - 1) // _LAYERS, -1)
    offsets = np.rint(255 * (steps - nearest + 0.5).clip(0, 1)).astype(np.int64)
    return octaves & 255 | (nearest - _LAYERS * octaves) << 8 | offsets << 16
