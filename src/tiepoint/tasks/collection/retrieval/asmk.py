"""ASMK: one global descriptor for an image, its signature, aggregated from its local ones.

Tolias, Avrithis and Jégou, "To aggregate or not to aggregate: selective match kernels for image search",
ICCV 2013 (ASMK*). Each descriptor goes to its nearest visual word. The residuals of a word are summed, which
silences repeated texture, and only their signs are kept. Two images score by the words that they share,
each with a steep function of how many signs agree, so a small object can stand out from clutter.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, count_ones, select, splat
from tiepoint.core.features import Features
from tiepoint.matching.search.neighbours import Search

BITS = 128
MOST_WORDS = 8192
SAMPLES_PER_WORD = 24
_ROUNDS = 4
_HALF = BITS // 2  # the signs that agree by chance. A word scores the cube of its lead over that
_LEAST_LEAD = _HALF // 4
_READ_AT_ONCE = 64


def vectors_of(features: Features) -> np.ndarray:
    """Descriptors as vectors that can be averaged."""
    rows = features.descriptors
    return np.unpackbits(rows, axis=1) * np.uint8(127) if features.metric == "hamming" else rows


def learn_words(samples: np.ndarray) -> np.ndarray:
    """Visual words by k-means, in the samples' own type, so that bytes keep the fast search."""
    count = min(-(-len(samples) // SAMPLES_PER_WORD), MOST_WORDS)
    words = samples[np.random.default_rng(0).permutation(len(samples))[:count]]
    for _ in range(_ROUNDS if count else 0):
        used, sums, sizes = _gathered(samples, words)
        means = sums / sizes
        words[used] = means.round() if words.dtype == np.uint8 else means
    return words


def sign(features: Features, words: np.ndarray) -> np.ndarray:
    """An image's signature, (W, 5) int32: each word that occurs, and its signs."""
    if not (len(features) and len(words)):
        return np.empty((0, 5), np.int32)
    used, sums, sizes = _gathered(vectors_of(features), words)
    residuals = sums - sizes * words[used]
    # Longer descriptors are folded and shorter ones repeated, to fill the signs.
    columns = np.arange(-(-words.shape[1] // BITS) * BITS) % words.shape[1]
    folded = residuals.take(columns, axis=1).reshape(len(used), -1, BITS).sum(axis=1)
    return np.column_stack([used, np.packbits(folded > 0, axis=1).view(np.int32)]).astype(np.int32)


def similarities(queries: Sequence[np.ndarray], others: Iterable[np.ndarray]) -> np.ndarray:
    """(queries, others) scores of signatures, from 0 to 1 for equal ones. They are symmetric.

    Only a few of the others are held at a time.
    """
    tables = [_table(queries[slice(*span)]) for span in threads.spans(len(queries), LANES)]
    lengths, remaining, scores = list(map(len, queries)), iter(others), [np.empty((len(queries), 0))]
    while some := list(islice(remaining, _READ_AT_ONCE)):
        starts = np.cumsum([0, *map(len, some)])
        totals = np.vstack(threads.run(partial(_totals, np.concatenate(some), starts), tables))
        norms = np.sqrt(np.maximum(np.outer(lengths, np.diff(starts)), 1))
        scores.append(totals[: len(queries)] / (_HALF**3 * norms))
    return np.hstack(scores)


def _table(queries: Sequence[np.ndarray]) -> np.ndarray:
    """Queries as (words, 5, LANES), one in each lane: `_HALF` if it has the word, and then its signs."""
    table = np.zeros((MOST_WORDS, 5, LANES), np.int32)
    for lane, query in enumerate(queries):
        words = query[:, 0] % MOST_WORDS
        table[words, 0, lane], table[words, 1:, lane] = _HALF, query[:, 1:]
    return table


def _totals(rows: np.ndarray, starts: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Raw scores, (LANES, signatures), for the rows of signatures that begin at `starts`."""
    totals = np.empty((len(starts) - 1, LANES), np.int32)
    _score(table, rows.astype(np.int32, copy=False).reshape(starts[-1], 5), starts, totals)
    return totals.view(np.uint32).T  # equal signatures with every word reach 2³¹


def _gathered(vectors: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The words that are nearest to any vectors, and those vectors' sums and (W, 1) numbers."""
    nearest = Search(vectors, words).two_nearest()[0].indices[:, 0].copy()
    sizes, sums = np.bincount(nearest), np.zeros(words.shape, np.float32)
    for start, stop in threads.spans(len(vectors), MOST_WORDS):
        _add(vectors[start:stop].astype(np.float32, order="C"), nearest[start:stop], sums)
    used = np.flatnonzero(sizes)
    return used, sums[used], sizes[used, None].astype(np.float32)


@kernel
def _add(vectors: np.ndarray, nearest: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(vectors)):
        total, vector = sums[nearest[i]], vectors[i]
        for k in range(len(vector)):
            total[k] += vector[k]


@kernel
def _score(table: np.ndarray, rows: np.ndarray, starts: np.ndarray, totals: np.ndarray) -> None:
    for image in range(len(totals)):
        total = splat(0)
        for row in range(starts[image], starts[image + 1]):
            entry = item(rows, 5 * row) % MOST_WORDS * 5 * LANES
            lead = load(table, entry)
            for k in range(1, 5):
                lead -= count_ones(load(table, entry + k * LANES) ^ item(rows, 5 * row + k))
            total += select(lead > _LEAST_LEAD, lead * lead * lead, 0)
        store(totals, image * LANES, total)
