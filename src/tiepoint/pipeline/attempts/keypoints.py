"""What `match` tries when the plain features leave it unsure."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeAlias

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.features import Features
from tiepoint.imaging.tilts import tilts
from tiepoint.pipeline.attempts.affine_maps import leads, squeezes
from tiepoint.pipeline.attempts.rotation_search import aligned, find_lead
from tiepoint.pipeline.method import resolve
from tiepoint.pipeline.verification import Verdict
from tiepoint.pipeline.views import NETWORK_PIXELS, View

# The sets of features to match, a's with b's.
Sets: TypeAlias = list[tuple[Features, Features]]

# Two rings of views leave any plane up to 85° off its normal within a tilt of about 2 of some view.
_MILD, _STEEP = tilts(2.6, 6), tilts(6.0, 16)
_LEADS = 3
# What each attempt may describe in an image, as a share of `max_features`.
_SHARES = {"large": 0.5, "untilted": 0.25, "mild": 0.75, "steep": 1.0, "inverted": 0.5, "aimed": 0.35}


def attempts(a: View, b: View) -> Iterator[tuple[str, Callable[[Verdict], Sets]]]:
    """Each further attempt by name, likeliest and cheapest first. It runs when given the latest verdict."""

    def both(function: Callable[[View], Features]) -> Sets:
        first, second = threads.run(function, (a, b))
        return [(first, second)]

    @cache
    def mild(view: View) -> Features:
        share = _SHARES["untilted"]
        # A network of one scale must see the untilted image as reduced as the tilted ones.
        untilted = view.tilted([np.eye(2)], share) if view.method.upright_only else view.strongest(share)
        return Features.join([untilted, view.tilted(_MILD, _SHARES["mild"])])

    def steep(view: View) -> Features:
        return Features.join([mild(view), view.tilted(_STEEP, _SHARES["steep"])])

    def larger(view: View) -> Features:
        return view.redescribed(resolve("descriptor", "tienet-large"), _SHARES["large"])

    def turned(_: Verdict) -> Sets:
        lead = find_lead(a, b)
        return [] if lead is None else [aligned(a, b, lead, 1.0, math.inf)]

    def aimed(latest: Verdict) -> Sets:
        maps = leads(*latest.pairs, _LEADS)
        if a.method.upright_only:
            return [aligned(a, b, lead, _SHARES["aimed"], NETWORK_PIXELS) for lead in maps]
        jobs = [job for lead in maps for job in zip((a, b), squeezes(lead), strict=True)]
        found = threads.run(lambda job: job[0].tilted([job[1]], _SHARES["aimed"]), jobs)
        return list(zip(found[::2], found[1::2], strict=True))

    if a.method.upright_only and not a.method.detector.upright:
        yield "turned", turned
    if a.method.oriented:
        yield "upright", lambda _: both(View.upright)
    if a.features.descriptor == "tienet":
        yield "tienet-large", lambda _: both(larger)
    yield "mild tilts", lambda _: both(mild)
    yield "inverted contrast", lambda _: [(a.strongest(_SHARES["inverted"]), b.inverted(_SHARES["inverted"]))]
    yield "steep tilts", lambda _: both(steep)
    yield "aimed tilts", aimed
