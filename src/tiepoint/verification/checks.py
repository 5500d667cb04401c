"""The checks that a model must pass once it has beaten chance, since different scenes can look alike."""

import numpy as np

from tiepoint.core.geometry import Geometry
from tiepoint.geometry.acceptance import AREAS
from tiepoint.geometry.confidence.bounds import with_rivals
from tiepoint.verification.area_check import check_areas
from tiepoint.verification.correspondences import sample_rows
from tiepoint.verification.reasons import FIXED
from tiepoint.verification.repeats import check_false_depth, check_recurrence
from tiepoint.verification.verifier import Verification


def check_support(latest: Verification) -> Geometry:
    """Rejects a model with less support than matches of its origin need."""
    if latest.putative.acceptance.admits(latest.geometry):
        return latest.geometry
    return latest.rejection("which similar details of different scenes could explain")


def check_patches(latest: Verification) -> Geometry:
    """Rejects a model whose inliers look no more alike than wrong pairings of them: a sign test."""
    if not (least := latest.putative.acceptance.confirmation):
        return latest.geometry
    rows = np.flatnonzero(latest.geometry.inliers)[sample_rows(len(latest.geometry.points_a), 512)]
    a, b = latest.putative.pairs
    wrong = latest.verifier.refine(a[np.roll(rows, len(rows) // 2)], b[rows])
    signs = np.sign(latest.refined.correlation[rows] - wrong.correlation)
    if signs.sum() > least * np.sqrt(np.count_nonzero(signs)):
        return latest.geometry
    return latest.rejection("but the two images do not look alike at those points")


def check_moved(latest: Verification) -> Geometry:
    """Rejects a model of no motion, when a second one is sought."""
    if not latest.verifier.moved:
        return latest.geometry
    moves = np.hypot(*(latest.geometry.points_a - latest.geometry.points_b).T)
    resting = np.median(moves) < AREAS.slight or (latest.putative.proof and latest.putative.proof.at_rest)
    return latest.rejection(FIXED) if resting else latest.geometry


def check_pose(latest: Verification) -> Geometry:
    """Widens a pose's bounds to take in its rivals. An undecided pose is withheld only after all attempts."""
    (a, b), verifier = latest.pairs, latest.verifier
    scores, known = latest.putative.matches.scores, verifier.poses
    return with_rivals(
        latest.geometry, a.xy, b.xy, scores=scores, seed=verifier.seed, known=known, **verifier.options
    )


CHECKS = (
    check_moved,
    check_false_depth,
    check_support,
    check_patches,
    check_recurrence,
    check_areas,
    check_pose,
)
