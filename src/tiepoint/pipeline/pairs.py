"""The verdict on two prepared images: attempts, one after another, until the answer is confident."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.geometry.acceptance import CONFIDENT
from tiepoint.pipeline.attempts.attempt import Attempt, ViewPair, putative_matches
from tiepoint.pipeline.attempts.dense import dense_matches
from tiepoint.pipeline.attempts.keypoints import KEYPOINT_ATTEMPTS, LIGHTGLUE
from tiepoint.pipeline.match_descriptors import check_comparable
from tiepoint.pipeline.options import MatchOptions
from tiepoint.pipeline.views import View
from tiepoint.verification.checks import CHECKS
from tiepoint.verification.correspondences import Correspondences
from tiepoint.verification.verifier import Verification, Verifier

ATTEMPTS = (*KEYPOINT_ATTEMPTS, LIGHTGLUE)


def match_pair(
    a: View | Features, b: View | Features, options: MatchOptions, attempts: Sequence[Attempt] = ATTEMPTS
) -> Geometry:
    """The verdict on two sides. Refinement and further attempts need the images of both."""
    best, tried = _best(a, b, options, attempts)
    pool = best.putative
    if options.dense is None and not (best.geometry or (len(pool.a) and len(pool.b))):
        reason = f"image {'b' if len(pool.a) else 'a'} has no features"
        best = replace(best, geometry=replace(best.geometry, reason=reason))
    best = best.verifier.complete(best) if best.geometry else best
    return best.putative.reported(best.geometry, tried)


def rival_models(a: View, b: View, options: MatchOptions, most: int) -> Iterator[Verification]:
    """The verified models of a pair, each among the matches that those before it leave unexplained."""
    latest, tried = _best(a, b, options, ATTEMPTS)
    for number in range(1, most + 1):
        if not latest.geometry:
            return
        yield latest
        if number < most:
            latest = latest.verifier.verify(
                latest.putative.only(~latest.geometry.inliers), len(tried) + number
            )


def first_attempt(
    a: View | Features, b: View | Features, options: MatchOptions
) -> tuple[Correspondences, Verifier]:
    """The plain putative matches of two sides and their verifier."""
    first, second = _features(a), _features(b)
    check_comparable(first, second)
    verifier = verifier_of(a, b, options)
    if options.dense is None:
        return putative_matches(first, second, verifier.images, options), verifier
    if not (isinstance(a, View) and isinstance(b, View)):
        raise TiepointError("a matcher with correspond reads the two images: give images, not Features")
    return dense_matches(options.dense, ViewPair(a, b, options)), verifier


def verifier_of(a: View | Features, b: View | Features, options: MatchOptions) -> Verifier:
    """The filters, estimator and checks that any correspondences of two sides must pass."""
    views = (a, b) if isinstance(a, View) and isinstance(b, View) else None
    sizes = _features(a).size, _features(b).size
    return Verifier(
        images=views and (views[0].space, views[1].space),
        masks=views and (views[0].mask, views[1].mask),
        filters=options.filters,
        checks=CHECKS,
        model=options.model,
        seed=options.seed,
        options={
            "cameras": options.cameras,
            "threshold": options.threshold,
            "sizes": sizes if all(sizes) else None,
        },
    )


def _features(side: View | Features) -> Features:
    return side.features if isinstance(side, View) else side


def _best(
    a: View | Features, b: View | Features, options: MatchOptions, attempts: Sequence[Attempt]
) -> tuple[Verification, list[str]]:
    """The best verification of a pair, and the attempts that ran. A dense matcher alone has to prove it."""
    pool, verifier = first_attempt(a, b, options)
    best, tried = verifier.verify(pool), ["plain"]
    if options.dense is None and isinstance(a, View) and isinstance(b, View) and options.effort != "fast":
        best = _escalate(ViewPair(a, b, options), pool, best, attempts, tried)
    return best, tried


def _escalate(
    pair: ViewPair, pool: Correspondences, latest: Verification, attempts: Sequence[Attempt], tried: list[str]
) -> Verification:
    """The best verification over the further attempts. Those that run are added to `tried`."""
    best, verifier = latest, latest.verifier
    has_features = len(pair.a.features) > 0 and len(pair.b.features) > 0
    for attempt in attempts:
        if pair.options.effort == "auto" and CONFIDENT.admits(best.geometry):
            break
        wanted = (attempt.pooled or not best.geometry) and (has_features or not attempt.needs_features)
        if not (wanted and attempt.applies(pair) and (sets := attempt.run(pair, latest))):
            continue
        tried.append(attempt.name)
        if attempt.pooled:
            pool = reduce(Correspondences.joined, sets, pool)
            rivals = [latest := verifier.verify(pool, len(tried))]
        else:
            rivals = [one for own in sets if (one := verifier.verify(own, len(sets))).geometry]
        best = max([best, *rivals], key=lambda one: (bool(one.geometry), one.geometry.significance))
    return best
