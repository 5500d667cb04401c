"""From putative matches to a verdict, and from a verdict to as many precise tie points as it allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tiepoint.core.features import Features
from tiepoint.core.geometry import EPIPOLAR_MODELS, Geometry
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.geometry.errors import pixel_errors
from tiepoint.geometry.estimate import estimate, refit
from tiepoint.imaging.scale_space import ScaleSpace
from tiepoint.pipeline import roles
from tiepoint.pipeline.evidence import Evidence, places
from tiepoint.verification.checks import doubt, repeats_a_plane
from tiepoint.verification.false_depth import some_rows
from tiepoint.verification.guided import guided_matches
from tiepoint.verification.refinement import Refined, refine_matches

_CORRELATION_WEIGHT = 0.3  # beside the matcher's score, in the order in which matches are tried
_NARROWEST_BAND = 3.0  # pixels around the model in which unrefined partners are sought
_GUIDED_CORRELATION, _CLOSE_FIT = 0.85, 0.95
_SURE_SIGNIFICANCE, _SURE_SHARE = 100.0, 0.4


@dataclass(frozen=True, eq=False)
class Verdict:
    """A geometry, the matches that it was judged on, and where those lie in b after refinement."""

    geometry: Geometry
    evidence: Evidence
    refined: Refined

    @property
    def sure(self) -> bool:
        """Whether more evidence is unlikely to help: there is plenty, and no rival model could have more."""
        found = self.geometry
        return bool(found and found.significance >= _SURE_SIGNIFICANCE and found.inliers.mean() > _SURE_SHARE)

    @property
    def pairs(self) -> tuple[Keypoints, Keypoints]:
        """The two keypoints of each match, as refined."""
        return self.evidence.pairs[0], self.refined.keypoints

    def result(self, tried: Sequence[str]) -> Geometry:
        """All that a caller gets."""
        a, b, matches = self.evidence.a, self.evidence.b, self.evidence.matches.indices
        return replace(self.geometry, keypoints_a=a, keypoints_b=b, matches=matches, tried=tuple(tried))


@dataclass(frozen=True, eq=False)
class Verifier:
    """What stays the same over the attempts on one pair. Without `images`, nothing is refined."""

    a: Features
    b: Features
    images: tuple[ScaleSpace, ScaleSpace] | None
    filters: Sequence[roles.Filter]
    model: str
    cameras: Any
    threshold: float | None
    seed: int
    contextual: bool = False

    def judge(self, evidence: Evidence, tries: int) -> Verdict:
        """Filters and refines the matches, and tests them against chance. No model has touched them."""
        evidence = evidence.passing(self.filters)
        a, b = evidence.pairs
        refined = self._refine(a, b)
        if tries > 1:
            refined = self._or_half_turned(a, b, refined)
        scores = evidence.matches.scores + _CORRELATION_WEIGHT * refined.correlation
        fit = partial(
            estimate, a.xy, refined.keypoints.xy, scores=scores, seed=self.seed, tries=tries, **self._shared
        )
        geometry = fit(model=self.model)
        if (
            self.images
            and self._chose_depth(geometry)
            and repeats_a_plane(geometry, a, refined.keypoints, self.images)
        ):
            geometry = fit(model="homography")
        if geometry and (reason := doubt(geometry, self.a, self.b, self.contextual)):
            geometry = replace(Geometry.none(reason, len(a)), significance=geometry.significance)
        return Verdict(geometry, evidence, refined)

    def complete(self, verdict: Verdict) -> Verdict:
        """An accepted verdict with guided matches added, fitted again by each match's precision."""
        extra = Evidence(verdict.evidence.a, verdict.evidence.b, self._guided(verdict)).distinct()
        fresh = self._refine(*extra.pairs)
        if self.images:
            kept = fresh.correlation > _GUIDED_CORRELATION
            extra, fresh = extra.only(kept), fresh[kept]
        evidence, refined = verdict.evidence.with_matches(extra.matches), verdict.refined.joined(fresh)
        # The median stands for what the patches cannot see: the lens, relief and the model's own error.
        weights = 1 / (refined.variance + np.median(refined.variance))
        points = evidence.a.xy[evidence.matches.indices[:, 0]], refined.keypoints.xy
        better = refit(verdict.geometry, *points, weights=weights, **self._shared)
        if self._chose_depth(better) and better.scene != "general":
            plane = estimate(*points, model="homography", seed=self.seed, **self._shared)
            better = replace(plane, significance=better.significance)
        return Verdict(better, evidence, refined) if better else verdict

    def _chose_depth(self, found: Geometry) -> bool:
        return self.model == "auto" and found.model in EPIPOLAR_MODELS

    def _guided(self, verdict: Verdict) -> Matches:
        found, (a, b) = verdict.geometry, verdict.evidence.pairs
        band = max(_NARROWEST_BAND, 2 * (found.threshold or 0))
        return guided_matches(
            self.a,
            self.b,
            (_unmatched(self.a.keypoints, a), _unmatched(self.b.keypoints, b)),
            (a[found.inliers], verdict.refined.keypoints[found.inliers]),
            lambda p, q: pixel_errors(found, p, q, cameras=self.cameras) < band,
        )

    def _refine(self, a: Keypoints, b: Keypoints) -> Refined:
        if self.images is None:
            return Refined.unmoved(b)
        return refine_matches(self.images[0].pyramid, self.images[1].pyramid, a, b)

    def _or_half_turned(self, a: Keypoints, b: Keypoints, refined: Refined) -> Refined:
        """A negative turns every frame by half. Some descriptors still match, but the patches fit badly."""
        turned, rows = replace(b, frames=-b.frames), some_rows(len(a))
        trial = self._refine(a[rows], turned[rows]).correlation
        if np.count_nonzero(trial > np.maximum(refined.correlation[rows], _CLOSE_FIT)) <= len(rows) / 3:
            return refined
        other = self._refine(a, turned)
        return refined.joined(other)[np.arange(len(a)) + len(a) * (other.correlation > refined.correlation)]

    @property
    def _shared(self) -> dict[str, Any]:
        sizes = (self.a.size, self.b.size) if self.a.size and self.b.size else None
        return {"cameras": self.cameras, "threshold": self.threshold, "sizes": sizes}


def _unmatched(keypoints: Keypoints, taken: Keypoints) -> np.ndarray:
    own, used = places(keypoints.xy), np.sort(places(taken.xy))
    order = own.argsort()  # a search for rising values is several times quicker
    own = own.take(order)
    return np.sort(order[used.take(used.searchsorted(own), mode="clip") != own])
