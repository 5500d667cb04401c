"""One global descriptor for an image, aggregated from its local ones.

Tolias, Avrithis and Jégou, "To aggregate or not to aggregate: selective match kernels for image search",
ICCV 2013 (ASMK*). Each descriptor goes to its nearest visual word. The residuals of a word are summed, which
silences repeated texture, and only their signs are kept. Two images score by the words that they share,
each with a steep function of how many signs agree, so a small object can stand out from clutter.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.kernel import kernel
from tiepoint.compute.vector import count_bits
from tiepoint.core.features import Features
from tiepoint.matchers.search.neighbours import Search

BITS = 128
MOST_WORDS = 8192
SAMPLES_PER_WORD = 24
_ROUNDS = 4
_AGREEMENT = 1 - np.arange(BITS + 1) / (BITS / 2)  # for each number of differing signs
_ONE = 1 << 20  # whole numbers add up alike in any order
# The second half serves words that the query lacks.
_WEIGHTS = np.r_[np.where(_AGREEMENT > 0.25, _ONE * _AGREEMENT**3, 0), np.zeros(BITS + 1)].astype(np.int64)


def vectors_of(features: Features) -> np.ndarray:
    """Descriptors that can be averaged."""
    rows = features.descriptors
    return np.unpackbits(rows, axis=1) * np.uint8(127) if features.metric == "hamming" else rows


def learn_words(samples: np.ndarray) -> np.ndarray:
    """Centres by k-means, in the samples' own type, so that bytes keep the fast search."""
    count = min(-(-len(samples) // SAMPLES_PER_WORD), MOST_WORDS)
    words = samples[np.random.default_rng(0).permutation(len(samples))[:count]]
    for _ in range(_ROUNDS if count else 0):
        used, sums, sizes = _gathered(samples, words)
        means = sums / sizes
        words[used] = means.round() if words.dtype == np.uint8 else means
    return words


def sign(features: Features, words: np.ndarray) -> np.ndarray:
    """(W, 5) int32: each word that occurs, and its signs."""
    if not (len(features) and len(words)):
        return np.empty((0, 5), np.int32)
    used, sums, sizes = _gathered(vectors_of(features), words)
    residuals = sums - sizes * words[used]
    # Longer descriptors are folded and shorter ones repeated, to fill the signs.
    columns = np.arange(-(-words.shape[1] // BITS) * BITS) % words.shape[1]
    folded = residuals.take(columns, axis=1).reshape(len(used), -1, BITS).sum(axis=1)
    return np.column_stack([used, np.packbits(folded > 0, axis=1).view(np.int32)]).astype(np.int32)


def similarities(queries: Sequence[np.ndarray], others: Iterable[np.ndarray]) -> np.ndarray:
    """(queries, others) scores of signatures, from 0 to 1 for equal ones. They are symmetric."""
    others = list(others)
    starts = np.cumsum([0, *map(len, others)])
    words, signs = _parts(np.concatenate(others))

    def score(query: np.ndarray) -> np.ndarray:
        own_words, own_signs = _parts(query)
        table = np.tile([0, 0, BITS + 1, 0], (MOST_WORDS, 1))
        table[own_words, :2], table[own_words, 2] = own_signs, 0
        totals = np.empty(len(others), np.int64)
        _score(table, words, signs, starts, _WEIGHTS, totals)
        return totals / (_ONE * np.sqrt(np.maximum(len(query) * np.diff(starts), 1)))

    return np.array(threads.run(score, queries))


def _parts(signature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return signature[:, 0].clip(0, MOST_WORDS - 1), signature[:, 1:].copy().view(np.int64)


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
def _score(
    table: np.ndarray,
    words: np.ndarray,
    signs: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    for image in range(len(totals)):
        total = 0
        for i in range(starts[image], starts[image + 1]):
            own = table[words[i]]
            total += weights[count_bits(own[0] ^ signs[i, 0]) + count_bits(own[1] ^ signs[i, 1]) + own[2]]
        totals[image] = total
