"""Models that beat chance and are wrong all the same, because parts of the images only look alike."""

import numpy as np

from tiepoint.core.features import Features
from tiepoint.core.geometry import EPIPOLAR_MODELS, Geometry
from tiepoint.core.keypoints import Keypoints
from tiepoint.geometry.estimate import estimate
from tiepoint.imaging.scale_space import ScaleSpace
from tiepoint.verification.false_depth import disorder, on_plane_too, some_rows
from tiepoint.verification.recurrence import recurs

# Patches overlap and the filter passes neighbours together, so one alike detail brings several matches.
_LEAST_SIGNIFICANCE = 10.0
_LEAST_IN_CONTEXT = 20.0  # of matches that a network chose because they agree with each other
_UNRIVALLED = 0.7  # a model with this share of the matches is not just one way to line up the repeats
_MOST_RECURRING = 0.35  # of the inliers; real views of façades seldom pass this
_MOST_DISORDER = 0.2  # real depth parts up to an eighth of the neighbours
_MOST_RECURRING_SHUFFLED = 0.2  # of inliers that are in more disorder than that
_FALSE_DEPTH = 0.85  # of the matches off a plane; with real depth, under 0.4 also fit on it


def doubt(found: Geometry, a: Features, b: Features, contextual: bool = False) -> str:
    """Why an accepted model could still join two different scenes, or ""."""
    support = f"the best {found.model} model fits {len(found.points_a)} of {len(found.inliers)} matches"
    if found.significance < (_LEAST_IN_CONTEXT if contextual else _LEAST_SIGNIFICANCE):
        return f"{support}, which similar details of different scenes could explain"
    # An epipolar model can line up the repeats in many ways at once, and then it has no rival either.
    shuffled = found.model in EPIPOLAR_MODELS and disorder(found.points_a, found.points_b) > _MOST_DISORDER
    if found.inliers.mean() > _UNRIVALLED and not shuffled:
        return ""
    some = slice(None, None, len(found.points_a) // 128 + 1)
    most = _MOST_RECURRING_SHUFFLED if shuffled else _MOST_RECURRING
    if recurs(a, found.points_a[some]).mean() > most and recurs(b, found.points_b[some]).mean() > most:
        return f"{support}, but largely on structure that repeats within both images"
    return ""


def repeats_a_plane(
    found: Geometry, a: Keypoints, b: Keypoints, images: tuple[ScaleSpace, ScaleSpace]
) -> bool:
    """Whether an epipolar model's inliers off the main plane are just other copies of what lies on it."""
    rows = np.flatnonzero(found.inliers)[some_rows(len(found.points_a))]
    plane = estimate(a.xy[rows], b.xy[rows], model="homography", sizes=[image.size for image in images])
    if plane.matrix is None or not len(off := rows[~plane.inliers]):
        return False
    return on_plane_too(images, a[off], b[off], plane.matrix) > _FALSE_DEPTH
