"""The attempt that seeks matches off a dominant plane, when the plane alone leaves the pose undecided.

A well textured plane takes most of the budget of features, and the few elsewhere are what would decide.
"""

from dataclasses import replace

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.confidence.bounds import is_undecided
from tiepoint.geometry.estimate import estimate
from tiepoint.geometry.robust.selection import DOMINANT
from tiepoint.pipeline.attempts.attempt import Attempt, ViewPair
from tiepoint.pipeline.extract import choose_keypoints, describe_keypoints
from tiepoint.pipeline.views import View
from tiepoint.verification.correspondences import Correspondences
from tiepoint.verification.repeats import seen_on
from tiepoint.verification.verifier import Verification


def _off_plane(pair: ViewPair, latest: Verification) -> list[Correspondences]:
    if not is_undecided(found := latest.geometry):
        return []
    sizes = pair.a.space.size, pair.b.space.size
    plane = estimate(found.points_a, found.points_b, model="homography", sizes=sizes, uncertainty=False)
    if plane.matrix is None or plane.inliers.mean() < DOMINANT:
        return []
    jobs = [(pair.a, pair.b, plane.matrix), (pair.b, pair.a, np.linalg.pinv(plane.matrix))]
    a, b = threads.run(lambda job: _features_off(*job), jobs)
    return [pair.search(a, b)] if len(a) and len(b) else []


def _features_off(view: View, other: View, plane: np.ndarray) -> Features:
    """A whole budget of features within the overlap, whose patches are not where the plane sends them."""

    def usable(found: Keypoints) -> np.ndarray:
        kept = view.holds(found) & other.holds(replace(found, xy=transfer(plane, found.xy)))
        kept[kept] = ~seen_on(view.space, other.space, found[kept], plane)
        return kept

    keypoints = choose_keypoints(view.space, view.method, view.budget, usable)
    return describe_keypoints(view.space, keypoints, view.method.descriptor)


OFF_PLANE = Attempt("off the plane", _off_plane, despite_confidence=True)
