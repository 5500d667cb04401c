"""Which pairs a small collection is spared, on graphs whose links are made up."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tiepoint.tasks.collection.groups import Groups
from tiepoint.tasks.collection.matching import Link
from tiepoint.tasks.collection.saturation import saturate

STRONG, WEAK, TWIN, NONE = (1000, 800.0), (40, 20.0), (500, 110.0), (0, 0.0)


def saturated(scores, outcome):
    links = {}

    def match(pairs):
        links.update({(a, b): Link(a, b, "", *outcome(a, b)) for a, b in pairs.tolist()})

    return [link for link in saturate(scores, match, links) if link.inliers], links


def test_a_walk_round_a_courtyard_needs_few_pairs_and_keeps_no_twin():
    steps = abs(np.subtract.outer(range(20), range(20)))
    steps = np.minimum(steps, 20 - steps)
    scores = np.where(steps == 10, -1, -steps)  # the opposite façade looks as alike as the next view
    kept, tried = saturated(
        scores, lambda a, b: TWIN if steps[a, b] == 10 else STRONG if steps[a, b] < 4 else NONE
    )
    assert {steps[link.a, link.b] for link in kept} == {1, 2, 3} and len(kept) == 60
    assert (0, 10) in tried and len(tried) < 190 / 2


def test_an_image_with_only_weak_links_keeps_them_all():
    kept, _ = saturated(np.zeros((12, 12)), lambda a, b: WEAK if b == 11 else STRONG)
    assert sum(link.b == 11 for link in kept) == 11


@given(st.integers(1, 24), st.integers(0, 99))
def test_the_groups_are_those_of_exhaustive_matching(count, seed):
    rng, pairs = np.random.default_rng(seed), list(itertools.combinations(range(count), 2))
    scene = rng.integers(0, 3, count)
    within, between = [STRONG, STRONG, STRONG, WEAK, NONE], [WEAK, *[NONE] * 99]
    truth = {
        (a, b): (k := within if scene[a] == scene[b] else between)[rng.integers(len(k))] for a, b in pairs
    }
    kept, _ = saturated(rng.random((count, count)), lambda a, b: truth[a, b])
    every = [Link(a, b, "", *outcome) for (a, b), outcome in truth.items()]
    assert Groups(count, kept).listed() == Groups(count, every).listed()
