"""From photographs to verified links, spending matching time where it is likely to pay."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tiepoint.tasks.collection.features.extraction import Member
from tiepoint.tasks.collection.jobs.context import Run
from tiepoint.tasks.collection.pairs.bridging import bridge
from tiepoint.tasks.collection.pairs.doppelgangers import without_twins
from tiepoint.tasks.collection.pairs.matching import match_all_pairs
from tiepoint.tasks.collection.pairs.pruning import likeness, saturate
from tiepoint.tasks.collection.pairs.selection import Choice, is_exhaustive, select_pairs, tidy
from tiepoint.tasks.collection.retrieval import index as retrieval
from tiepoint.tasks.collection.view_graph import Link, groups_of

_FIRST_SHARE = 3  # an image that fails with the best third of its partners is spared the rest


def link_all(
    run: Run, members: Sequence[Member], vocabulary: str, choice: Choice, neighbours: int, effort: str
) -> list[Link]:
    """The verified links among the chosen pairs, in order."""
    names = [member.source.name for member in members]
    positions = [run.work.summary(member.key)["position"] for member in members]
    ranking = cache(lambda: retrieval.rank(run, members, vocabulary, neighbours))
    links: dict[tuple[int, int], Link] = {}

    def match(pairs: np.ndarray) -> bool:
        """Matches the pairs that are not yet tried, and says whether any of them is verified."""
        untried = np.array([(a, b) not in links for a, b in pairs.tolist()], bool)
        found = match_all_pairs(run, members, pairs[untried])
        links.update(((link.a, link.b), link) for link in found)
        return any(link.inliers for link in found)

    if choice == "auto" and is_exhaustive(choice, len(members), neighbours):
        saturate(likeness(run, members), match, links)
    elif choice != "auto":
        match(select_pairs(choice, names, positions, neighbours, lambda: ranking().partners))
    else:
        partners = ranking().partners
        wanted = np.where(_FIRST_SHARE * np.arange(neighbours) < neighbours, partners, -1)
        while match(select_pairs(choice, names, positions, neighbours, wanted.copy)):
            linked = [image for link in links.values() if link.inliers for image in (link.a, link.b)]
            wanted[linked] = partners[linked]
        asked: set[tuple[int, ...]] = set()
        while groups := set(map(tuple, groups_of(len(members), links.values()))) - asked:
            asked |= groups
            crowds = [group for group in groups if neighbours < len(group) < len(members)]
            match(tidy(retrieval.outward(run, members, vocabulary, crowds)))
    found = sorted(links.values())
    if isinstance(choice, str):  # pairs that the caller lists are taken to overlap
        found = without_twins(run, members, found)
    return bridge(run, members, found, ranking, effort)
