"""Deciding which links join groups, and trying harder on the pairs that would.

A large collection holds look-alikes, such as two wheels or two chequered patterns, that beat chance without
being one place. So the more images there are, the more evidence it takes to join two groups.

An escalated pair costs as much as a hundred plain ones, and most strangers are strangers. So the likeliest
pairs go first, two groups get few chances, and the whole is rationed.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from tiepoint.geometry.acceptance import BRIDGES, COLLECTION
from tiepoint.tasks.collection.features.extraction import IndexedImage
from tiepoint.tasks.collection.jobs.context import Run
from tiepoint.tasks.collection.pairs.revisiting import revisit
from tiepoint.tasks.collection.retrieval.index import Ranking
from tiepoint.tasks.collection.view_graph import Link, supported_components

_CHANCES = {"auto": 2, "max": 5}  # for the same two groups
_RATION = {"auto": (12, 0.02), "max": (100, 2.0)}  # failures: this many, and this many more for each image
_ROUND = 16  # pairs that run at once. It is fixed, so that the outcome does not depend on the workers


def bridge(
    run: Run, images: Sequence[IndexedImage], links: list[Link], ranking: Callable[[], Ranking], effort: str
) -> list[Link]:
    """The links within groups: those given, and any that further attempts prove."""
    verified = {(link.a, link.b): link for link in links if link.inliers}
    support = {pair: link.significance for pair, link in verified.items()}
    groups = supported_components(len(images), support, least := least_support(len(images)))
    usable = [image.count >= COLLECTION.inliers and run.can_revisit(image.key) for image in images]
    candidates = [x for x in links if usable[x.a] and usable[x.b] and groups[x.a] != groups[x.b]]
    if effort != "fast" and candidates:
        candidates, failed = _likeliest_first(candidates, ranking()), list[Link]()
        ration = int(_RATION[effort][0] + _RATION[effort][1] * len(images))
        while batch := _next_round(candidates, groups, failed, _CHANCES[effort], ration):
            outcomes = revisit(run, "trying harder", images, batch, "auto")
            for link in (link for link in outcomes if link.inliers):
                verified[pair := (link.a, link.b)] = link
                support[pair] = max(
                    BRIDGES.pooled * link.significance, support.get(pair, COLLECTION.significance)
                )
            groups = supported_components(len(images), support, least)
            failed += [link for link in outcomes if groups[link.a] != groups[link.b]]
    return sorted(link for link in verified.values() if groups[link.a] == groups[link.b])


def least_support(count: int) -> float:
    """The significance that the links between two groups need in all, among `count` images."""
    return min(max(COLLECTION.significance, BRIDGES.per_image * count), BRIDGES.ample)


def _likeliest_first(links: list[Link], ranking: Ranking) -> list[Link]:
    """Candidate pairs in order: near misses, then those that look most alike."""
    alike = {
        (min(a, b), max(a, b)): score
        for a, row in enumerate(zip(ranking.partners.tolist(), ranking.scores.tolist(), strict=True))
        for b, score in zip(*row, strict=True)
    }
    return sorted(links, key=lambda link: (-int(link.significance / 2), -alike.get((link.a, link.b), 0)))


def _next_round(
    candidates: list[Link], groups: list[int], failed: list[Link], chances: int, ration: int
) -> list[Link]:
    """The pairs to try next: at most one untried pair for any two groups."""

    def gap(link: Link) -> frozenset[int]:
        return frozenset((groups[link.a], groups[link.b]))

    spent, tried = Counter(map(gap, failed)), {(link.a, link.b) for link in failed}
    chosen: dict[frozenset[int], Link] = {}
    for link in candidates:
        if len(chosen) >= min(_ROUND, ration - len(failed)):
            break
        if len(ends := gap(link)) == 2 and spent[ends] < chances and (link.a, link.b) not in tried:
            chosen.setdefault(ends, link)
    return list(chosen.values())
