"""Matching two prepared images: attempts, one after another, until the answer is sure."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from tiepoint.core.errors import check_name
from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.geometry.estimate import estimate
from tiepoint.imaging.scale_space import ScaleSpace
from tiepoint.matching.nearest import Nearest
from tiepoint.pipeline import roles
from tiepoint.pipeline.attempts.keypoints import attempts
from tiepoint.pipeline.evidence import Evidence
from tiepoint.pipeline.match_descriptors import check_comparable
from tiepoint.pipeline.method import resolve
from tiepoint.pipeline.verification import Verifier
from tiepoint.pipeline.views import View

EFFORTS = ("fast", "auto", "max")
_NEAREST = Nearest(separation=10.0)  # pixels between the nearest neighbour and its rival in the ratio test
_STRICTNESS = 0.3  # the share of the ratio test's margin that is left when a filter follows it


@dataclass(frozen=True, kw_only=True)
class Pairing:
    """The options of `match` that come after extraction, checked once for any number of pairs."""

    matcher: roles.Matcher
    filters: tuple[roles.Filter, ...]
    model: str
    cameras: Any
    threshold: float | None
    effort: str
    seed: int

    @classmethod
    def checked(
        cls,
        *,
        matcher: Any = "nearest",
        filters: Any = None,
        model: str = "auto",
        cameras: Any = None,
        threshold: float | None = None,
        effort: str = "auto",
        seed: int = 0,
    ) -> "Pairing":
        """From the options as a caller writes them."""
        check_name("effort", effort, EFFORTS)
        # With no points this only checks the options, so a slip costs no extraction.
        estimate([], [], model=model, cameras=cameras, threshold=threshold, seed=seed)
        if filters is None:
            filters = ["overlay", "affine"]
        elif isinstance(filters, str) or not isinstance(filters, Iterable):
            filters = [filters]
        return cls(
            matcher=_NEAREST if matcher == "nearest" else resolve("matcher", matcher),
            filters=tuple(resolve("filter", part) for part in filters),
            model=model,
            cameras=cameras,
            threshold=threshold,
            effort=effort,
            seed=seed,
        )

    def for_descriptor(self, name: str) -> "Pairing":
        """With a learned matcher's weights for these features. It refuses features that it does not know."""
        return replace(self, matcher=roles.trained_for(self.matcher, name))

    def match(self, a: View | Features, b: View | Features) -> Geometry:
        """The verdict on two sides. Refinement and further attempts need the images of both."""
        first, second = (side.features if isinstance(side, View) else side for side in (a, b))
        check_comparable(first, second)
        views = (a, b) if isinstance(a, View) and isinstance(b, View) else None
        images = views and (views[0].space, views[1].space)
        contextual = roles.is_contextual(self.matcher) or any(map(roles.is_contextual, self.filters))
        verifier = Verifier(
            first,
            second,
            images,
            self.filters,
            self.model,
            self.cameras,
            self.threshold,
            self.seed,
            contextual,
        )
        evidence, tried = self.search(first, second, images), ["plain"]
        best = latest = verifier.judge(evidence, 1)
        if not (len(first) and len(second)):
            return replace(best.result(tried), reason=f"image {'b' if len(first) else 'a'} has no features")

        for name, attempt in attempts(*views) if views else ():
            if self.effort == "fast" or (self.effort == "auto" and best.sure):
                break
            if sets := attempt(latest):
                tried.append(name)
                for features in sets:
                    pairing = self if features[0].descriptor == first.descriptor else self._for_any()
                    evidence = evidence.joined(pairing.search(*features, images))
                latest = verifier.judge(evidence, len(tried))
                best = max(
                    best, latest, key=lambda verdict: (bool(verdict.geometry), verdict.geometry.significance)
                )
        return (verifier.complete(best) if best.geometry else best).result(tried)

    def search(self, a: Features, b: Features, images: tuple[ScaleSpace, ScaleSpace] | None) -> Evidence:
        """The putative matches. The ratio test is looser where a filter will follow it."""
        ratio = 1 - (1 - a.ratio) * _STRICTNESS if self.filters else a.ratio
        return Evidence(
            a.keypoints, b.keypoints, self.matcher.match(a, b, ratio=ratio, mutual=True, images=images)
        )

    def _for_any(self) -> "Pairing":
        """With a matcher that takes the other descriptors of further attempts."""
        return self if roles.takes_any_descriptor(self.matcher) else replace(self, matcher=_NEAREST)
