"""The main job: from two images to verified tie points."""

from collections.abc import Iterable, Sequence
from typing import Any

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError, check_count, check_name
from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.image import ImageLike
from tiepoint.geometry.estimate import estimate
from tiepoint.matchers.nearest import Nearest
from tiepoint.pipeline import roles
from tiepoint.pipeline.escalation import EFFORTS, attempts
from tiepoint.pipeline.evidence import Evidence
from tiepoint.pipeline.matching import check_comparable
from tiepoint.pipeline.method import MethodLike, resolve, resolve_method
from tiepoint.pipeline.verification import Verifier
from tiepoint.pipeline.views import View, masked
import os

E = lambda k, d: type(d)(os.environ.get(k, d))

_SEPARATION = E("SEP", 10.0)  # pixels between the nearest neighbour and its rival in the ratio test
_STRICTNESS = E("STR", 0.3)  # the share of the ratio test's margin that is left when a filter follows it
_SURE = E("SURE", 100.0)  # the significance at which `effort="auto"` stops


def match(
    a: ImageLike | Features,
    b: ImageLike | Features,
    *,
    method: MethodLike = "dog+tienet",
    matcher: str | roles.Matcher = "nearest",
    filters: str | roles.Filter | Iterable[str | roles.Filter] | None = None,
    model: str = "auto",
    cameras: Any = None,
    threshold: float | None = None,
    max_features: int = 8000,
    masks: Sequence[ImageLike | None] | None = None,
    effort: str = "auto",
    seed: int = 0,
    device: str = "cpu",
) -> Geometry:
    """The tie points of two images and the geometry between them, or the reason why there is none.

    Args:
        a, b: paths, arrays or `Image`s. Given `Features`, nothing is extracted or refined.
        method: the detector, any refiners and the descriptor.
        filters: what the matches must pass before the estimator. `None` is "affine"; `()` is nothing.
        model, cameras, threshold, seed: as for `estimate`.
        max_features: for each image. Further attempts scale with it.
        masks: one for each image, or `None`; keypoints lie only where a mask is not zero.
        effort: "auto" tries harder while the evidence is weak, "fast" never does, and "max" tries everything.
    """
    chain = resolve_method(method)
    searcher = Nearest(separation=_SEPARATION) if matcher == "nearest" else resolve("matcher", matcher)
    chosen = _resolve_filters(filters)
    check_name("effort", effort, EFFORTS)
    check_name("device", device, ["cpu"])
    check_count("max_features", max_features)
    estimate(
        [], [], model=model, cameras=cameras, threshold=threshold, seed=seed
    )  # refuses bad options early
    if masks is not None and not (
        isinstance(masks, Sequence) and not isinstance(masks, str) and len(masks) == 2
    ):
        raise TiepointError("masks must be a pair: one mask, or None, for each image")

    def prepare(given: tuple[ImageLike | Features, ImageLike | None]) -> View | Features:
        side, mask = given
        return masked(side, mask) if isinstance(side, Features) else View.of(side, mask, chain, max_features)

    sides = threads.run(prepare, list(zip((a, b), masks or (None, None), strict=True)))
    first, second = (side.features if isinstance(side, View) else side for side in sides)
    views = [side for side in sides if isinstance(side, View)]
    images = (views[0].space, views[1].space) if len(views) == 2 else None
    check_comparable(first, second)

    def search(x: Features, y: Features) -> Evidence:
        ratio = 1 - (1 - x.ratio) * _STRICTNESS if chosen else x.ratio
        return Evidence(
            x.keypoints, y.keypoints, searcher.match(x, y, ratio=ratio, mutual=True, images=images)
        )

    verifier = Verifier(first, second, images, chosen, model, cameras, threshold, seed)
    evidence, tried = search(first, second), [first.descriptor or "features"]
    best = verdict = verifier.judge(evidence, 1)
    further = (
        attempts(*views, lambda: (verdict.evidence.pairs[0], verdict.refined.keypoints))
        if images and effort != "fast" and len(first) and len(second)
        else iter(())
    )
    while effort == "max" or not (
        best.geometry
        and best.geometry.significance >= _SURE
        and best.geometry.inliers.mean() > E("SHARE", 0.4)
    ):
        if (attempt := next(further, None)) is None:
            break
        tried.append(attempt[0])
        for features in attempt[1]:
            evidence = evidence.joined(search(*features))
        verdict = verifier.judge(evidence, len(tried))
        best = max(best, verdict, key=lambda v: (bool(v.geometry), v.geometry.significance))
    return (verifier.complete(best) if best.geometry else best).result(tried)


def _resolve_filters(filters: Any) -> list[roles.Filter]:
    if filters is None:
        filters = "affine"
    several = isinstance(filters, Iterable) and not isinstance(filters, str)
    return [resolve("filter", part) for part in (filters if several else [filters])]
