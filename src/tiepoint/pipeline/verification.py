"""From putative matches to a verdict, and from a verdict to as many precise tie points as it allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.keypoints import Keypoints
from tiepoint.geometry.errors import pixel_errors
from tiepoint.geometry.estimate import estimate, refit
from tiepoint.imaging.scale_space import ScaleSpace
from tiepoint.matchers.guided import guided_matches
from tiepoint.matchers.refinement import Refined, refine_matches
from tiepoint.pipeline import roles
from tiepoint.pipeline.evidence import Evidence
import os

E = lambda k, d: type(d)(os.environ.get(k, d))


@dataclass(frozen=True, eq=False)
class Verdict:
    """A geometry, the matches that it was judged on, and where those lie in b after refinement."""

    geometry: Geometry
    evidence: Evidence
    refined: Refined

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

    def judge(self, evidence: Evidence, tries: int) -> Verdict:
        """Filters and refines the matches, and tests them against chance. No model has touched them."""
        evidence = evidence.distinct()
        for chosen in self.filters:
            evidence = evidence.only(chosen.keep(evidence.a, evidence.b, evidence.matches))
        a, b = evidence.pairs
        refined = self._refine(a, b)
        scores = evidence.matches.scores + E("VC", 0.3) * refined.correlation
        geometry = estimate(
            a.xy,
            refined.keypoints.xy,
            model=self.model,
            scores=scores,
            seed=self.seed,
            tries=tries,
            **self._shared,
        )
        return Verdict(geometry, evidence, refined)

    def complete(self, verdict: Verdict) -> Verdict:
        """An accepted verdict with guided matches added, fitted by each match's precision."""
        for _ in range(E("GN", 1)):
            verdict = self._grow(verdict)
        return verdict

    def _grow(self, verdict: Verdict) -> Verdict:
        found, evidence = verdict.geometry, verdict.evidence
        assert found.threshold
        band = max(E("GB", 3.0), 2 * found.threshold)
        taken = evidence.matches.indices
        free = (
            _unmatched(self.a.keypoints, evidence.a.xy[taken[:, 0]]),
            _unmatched(self.b.keypoints, evidence.b.xy[taken[:, 1]]),
        )
        anchors = evidence.a[taken[found.inliers, 0]], verdict.refined.keypoints[found.inliers]
        guided = guided_matches(
            self.a, self.b, free, anchors, lambda p, q: pixel_errors(found, p, q, cameras=self.cameras) < band
        )
        extra = Evidence(evidence.a, evidence.b, guided).distinct()
        fresh = self._refine(*extra.pairs)
        if self.images:
            kept = fresh.correlation > E("GC", 0.7)
            extra, fresh = extra.only(kept), fresh[kept]
        evidence, refined = evidence.with_matches(extra.matches), verdict.refined.joined(fresh)
        weights = (
            1 / (refined.variance + E("VF", 1.0) * np.median(refined.variance)) if E("VF", 1.0) < 99 else None
        )
        points = evidence.a.xy[evidence.matches.indices[:, 0]], refined.keypoints.xy
        better = refit(found, *points, weights=weights, **self._shared)
        return Verdict(better, evidence, refined) if better else verdict

    def _refine(self, a: Keypoints, b: Keypoints) -> Refined:
        if self.images is None or E("NOLK", 0):
            return Refined.unmoved(b)
        return refine_matches(self.images[0].pyramid, self.images[1].pyramid, a, b)

    @property
    def _shared(self) -> dict[str, Any]:
        sizes = (self.a.size, self.b.size) if self.a.size and self.b.size else None
        return {"cameras": self.cameras, "threshold": self.threshold, "sizes": sizes}


def _unmatched(keypoints: Keypoints, taken: np.ndarray) -> np.ndarray:
    """The rows whose position is not among `taken`; a second orientation shares its position."""
    return np.flatnonzero(~np.isin(keypoints.xy.view(np.int64)[:, 0], taken.view(np.int64)[:, 0]))
