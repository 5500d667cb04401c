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
_ORB_PATCH, _ORB_FACTOR, _AKAZE_SIZE = 31, 1.2, 4.8  # sizes at level 0, and ORB's default step
NORM_L2, NORM_L2SQR, NORM_HAMMING, NORM_HAMMING2 = 4, 5, 6, 7


def to_opencv(result: Keypoints | Features | Matches) -> Any:
    """Converts a result to what OpenCV's own calls would return.

    Args:
        result: `Keypoints`, `Features` or `Matches`.

    Returns:
        A tuple of `KeyPoint`, which keeps no affine shape; that tuple and an array, float32 unless it holds
        bits; or a tuple of `DMatch` whose distance is one minus the score.

    Example: `keypoints, descriptors = tp.to_opencv(features)`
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
    keypoints: Sequence[Any],
    descriptors: ArrayLike | None = None,
    *,
    span: float | None = None,
    norm: int | None = None,
) -> Keypoints | Features:
    """Converts OpenCV's keypoints, and any descriptors.

    Args:
        span: how many σ a keypoint's size is. By default it is 16 for ORB's keypoints and 3 for AKAZE's,
            which their levels give away, and otherwise SIFT's 2.
        norm: the extractor's `defaultNorm()`. Without it, floats and SIFT's 128 bytes are compared by L2,
            and other bytes as bits. ORB needs it when `WTA_K` is 3 or 4.

    Returns:
        `Keypoints`, or `Features` if there are descriptors.

    Example: `features = tp.from_opencv(*cv2.SIFT_create().detectAndCompute(grey, None))`
    """
    try:
        table = np.array([(*k.pt, k.size, k.angle, k.response, k.octave, k.class_id) for k in keypoints])
    except (AttributeError, TypeError):
        raise TiepointError("keypoints must be a sequence of cv2.KeyPoint") from None
    table = table.reshape(-1, 7)
    sizes, degrees, scores, octaves, classes = table[:, 2:].T
    span = _span_of(sizes, octaves, classes) if span is None else span
    check_range("span", span, 0, above=True)
    angles = np.radians(np.where(degrees == _NO_ANGLE, 0, degrees))
    found = Keypoints.from_points(table[:, :2], scales=sizes / span, angles=angles, scores=scores)
    if descriptors is None:
        return found
    rows = np.asarray(descriptors)
    if norm is None:
        norm = NORM_HAMMING if rows.dtype == np.uint8 and rows.shape[-1:] != (128,) else NORM_L2
    if norm in (NORM_L2, NORM_L2SQR):
        return Features(found, narrowed(rows), "l2")
    if norm not in (NORM_HAMMING, NORM_HAMMING2) or rows.dtype != np.uint8 or rows.ndim != 2:
        raise TiepointError(f"norm must be NORM_L2, or NORM_HAMMING(2) for rows of bytes, not {norm!r}")
    return Features(found, _one_hot(rows) if norm == NORM_HAMMING2 else rows, "hamming")


def matches_from_opencv(matches: Sequence[Any]) -> Matches:
    """Converts OpenCV's matches.

    Args:
        matches: a sequence of `DMatch`.

    Returns:
        `Matches`, whose scores fall from 1 at no distance to 0 at the largest.

    Example: `matches = tp.matches_from_opencv(cv2.BFMatcher().match(rows_a, rows_b))`
    """
    try:
        table = np.array([(m.queryIdx, m.trainIdx, m.distance) for m in matches]).reshape(-1, 3)
    except (AttributeError, TypeError):
        raise TiepointError("matches must be a flat sequence of cv2.DMatch") from None
    return Matches(table[:, :2].astype(np.int64), 1 - table[:, 2] / (table[:, 2].max(initial=0) or 1))


def dmatches(query: np.ndarray, train: np.ndarray, distances: np.ndarray) -> tuple[Any, ...]:
    """A `DMatch` for each row, all into image 0."""
    columns = query.tolist(), train.tolist(), [0] * len(query), distances.tolist()
    return tuple(map(require("cv2").DMatch, *columns))


def _span_of(sizes: np.ndarray, octaves: np.ndarray, classes: np.ndarray) -> float:
    """The σ in a size. ORB's and AKAZE's sizes rise by one exact factor from level to level."""
    if not len(sizes) or octaves.max() > 255:  # SIFT packs a layer above the octave
        return 2
    with np.errstate(all="ignore"):
        if classes.min() >= 0:  # AKAZE counts its levels here, some number of them to an octave
            ladders = _AKAZE_SIZE * 2 ** (classes / np.arange(1, 9)[:, None])
            return 3 if np.isclose(ladders, sizes).all(1).any() else 2
        patch, factor, low, high = _ORB_PATCH, _ORB_FACTOR, octaves.argmin(), octaves.argmax()
        if sizes[high] > sizes[low]:  # with two levels to go by, ORB may have other options
            factor = (sizes[high] / sizes[low]) ** (1 / (octaves[high] - octaves[low]))
            patch = np.rint(sizes[low] / factor ** octaves[low])
        return 16 if np.allclose(patch * factor**octaves, sizes) else 2


def _one_hot(rows: np.ndarray) -> np.ndarray:
    """Each pair of bits as one bit of four, which makes Hamming's distance twice OpenCV's NORM_HAMMING2."""
    cells = np.uint8(1) << (rows[:, :, None] >> np.array([0, 2, 4, 6], np.uint8) & 3)
    return (cells[..., ::2] | cells[..., 1::2] << 4).reshape(len(rows), 2 * rows.shape[1])


def _packed_octaves(sizes: np.ndarray) -> np.ndarray:
    """Octave, layer and offset in a byte each: OpenCV's `compute` picks its pyramid level by them."""
    steps = _LAYERS * np.log2(np.maximum(sizes, 1e-6) / _FIRST_SIZE)
    nearest = np.maximum(np.rint(steps), -_LAYERS).astype(np.int64)
    octaves = np.maximum((nearest - 1) // _LAYERS, -1)
    offsets = np.rint(255 * (steps - nearest + 0.5).clip(0, 1)).astype(np.int64)
    return octaves & 255 | (nearest - _LAYERS * octaves) << 8 | offsets << 16
