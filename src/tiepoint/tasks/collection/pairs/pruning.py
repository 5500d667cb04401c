"""Pair pruning: sparing a small collection the pairs that it does not need.

Each image meets the others, likeliest first, until it has enough strong links. Its remaining pairs would add
little to tracks that already run through those links.
The order comes from a few features of each (Wu, "Towards linear-time incremental structure from motion",
3DV 2013), so it does not depend on how the collection grew.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tiepoint.compute import threads
from tiepoint.geometry.acceptance import DOPPELGANGERS
from tiepoint.matching.nearest import Nearest
from tiepoint.tasks.collection.features.extraction import IndexedImage
from tiepoint.tasks.collection.jobs.context import Run
from tiepoint.tasks.collection.pairs.doppelgangers import strong_links
from tiepoint.tasks.collection.store.database import Record, digest
from tiepoint.tasks.collection.view_graph import Link, components

_ENOUGH = 6  # strong links
_PATIENCE = 3  # other outcomes, after which an image that is firmly held gives up on enough
_FEW = 1000


def preemptive_scores(run: Run, images: Sequence[IndexedImage]) -> np.ndarray:
    """Pre-emptive matching scores, (N, N): how well the best few features of two images match."""
    slot = digest("likeness", [image.key for image in images])
    if slot in run.work:
        return run.work[slot].arrays["scores"]
    few = [run.features(image.key)[:_FEW] for image in images]
    pairs, scores = np.triu_indices(len(few), 1), np.zeros((len(few), len(few)))

    def score(pair: list[int]) -> float:
        a, b = (few[image] for image in pair)
        return float(Nearest().match(a, b, ratio=a.ratio, mutual=True).scores.sum())

    scores[pairs] = threads.run(score, np.transpose(pairs).tolist())
    scores += scores.T
    run.work.keep([(slot, Record({}, {"scores": scores}))])
    return scores


def match_with_pruning(
    scores: np.ndarray, match: Callable[[np.ndarray], object], links: Mapping[tuple[int, int], Link]
) -> None:
    """Matches pairs until any two images have been tried together, or strong links join them.

    Args:
        match: called with rounds of (P, 2) pairs, whose outcomes it must add to `links`.
    """
    count = len(scores)
    partners = [
        [(min(a, b), max(a, b)) for b in np.argsort(-scores[a], kind="stable").tolist() if b != a]
        for a in range(count)
    ]
    while True:
        strong, have = strong_links(links.values(), count)
        wanted: set[tuple[int, int]] = set()
        for own, held in zip(partners, have, strict=True):
            untried = [pair for pair in own if pair not in links]
            if held < DOPPELGANGERS.firm or len(own) - len(untried) - held < _PATIENCE:
                wanted.update(untried[: max(_ENOUGH - held, 0)])
        if not wanted:
            break
        match(np.array(sorted(wanted)))
    groups = components(count, strong)
    apart = [(a, b) for a, b in itertools.combinations(range(count), 2) if groups[a] != groups[b]]
    match(np.array(apart, int).reshape(-1, 2))
