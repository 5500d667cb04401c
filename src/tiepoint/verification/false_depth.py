"""Repeats that pass for depth.

An epipolar model lets each match slide along a line, so it fits two copies of an object, a row of tiles or a
line of text in every way at once. Real depth keeps most neighbours together, and a plane cannot explain it.
"""

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.geometry.transfer import transfer
from tiepoint.imaging.scale_space import ScaleSpace
from tiepoint.verification.refinement import refine_matches

_SAMPLE = 64
_NEAR, _STILL_NEAR = 1 / 8, 3 / 8  # shares of the sample
_ALIKE, _IN_PLACE = 0.8, 1.5  # a correlation, and pixels


def some_rows(count: int) -> np.ndarray:
    """Evenly spaced rows, enough to tell a share."""
    return np.linspace(0, count - 1, min(count, _SAMPLE)).astype(np.intp)


def disorder(a: np.ndarray, b: np.ndarray) -> float:
    """The share of a match's neighbours in one image that are far from it in the other."""
    rows = some_rows(len(a))
    points = (xy[rows] @ (1, 1j) for xy in (a, b))
    first, second = (abs(z[:, None] - z).argsort(1, kind="stable").argsort(1) / len(z) for z in points)
    parted = (
        np.count_nonzero((p < _NEAR) & (q > _STILL_NEAR)) for p, q in ((first, second), (second, first))
    )
    return float(max(parted) / np.count_nonzero(first < _NEAR))


def on_plane_too(
    images: tuple[ScaleSpace, ScaleSpace], a: Keypoints, b: Keypoints, plane: np.ndarray
) -> float:
    """The share of matches of which either keypoint is also seen where a homography sends it."""
    forward = _seen(images[0], images[1], a, plane)
    return float((forward | _seen(images[1], images[0], b, np.linalg.pinv(plane))).mean())


def _seen(source: ScaleSpace, target: ScaleSpace, keypoints: Keypoints, plane: np.ndarray) -> np.ndarray:
    expected = transfer(keypoints, plane)
    found = refine_matches(source.pyramid, target.pyramid, keypoints, expected)
    return np.asarray(
        (found.correlation > _ALIKE) & (np.hypot(*(found.keypoints.xy - expected.xy).T) < _IN_PLACE)
    )
