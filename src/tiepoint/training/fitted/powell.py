"""Winder and Brown's tuning: Powell's direction-set method on the area under the ROC curve.

Their non-matches are random. Nearly any parameters tell those from matches, and the best for that are too
smooth for a nearest-neighbour search; so here each keypoint's non-match is the likest in its picture.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from scipy.optimize import minimize

from tiepoint.descriptors import winder_brown
from tiepoint.descriptors.winder_brown import HIGHEST, LOWEST, POOLINGS, TRANSFORMS, Parameters, pipeline
from tiepoint.evaluation.protocols.patch_pairs import APART, PatchPairs
from tiepoint.training.fitted.fitting import FittedRecipe, Material, Outcome

START = Parameters(blur=0.6, width=1.2, clip=1.6, outer=0.65, inner=0.4, narrow=0.09, wide=0.18)
_PAIRS, _MOST_PICTURES = 100, 200  # pairs of a picture; each picture's views take about 4 MB
_SWEEPS, _PRECISION = 3, 0.04  # through all directions; and of a parameter, as a share of its range


class _OutOfTime(Exception):
    pass


def fit_winder_brown(material: Material) -> Outcome:
    """The parameters of every combination of blocks. Each gets an equal share of the time that is left."""
    end, tensors, steps = time.perf_counter() + material.seconds, {}, 0
    pairs = list(islice(material.pairs(_PAIRS), _MOST_PICTURES))
    combinations = [(transform, pooling) for transform in TRANSFORMS for pooling in POOLINGS]
    for done, (transform, pooling) in enumerate(combinations):

        def area(parameters: Parameters, blocks: tuple[str, str] = (transform, pooling)) -> float:
            return roc_area(pipeline(*blocks, parameters), pairs)

        seconds = (end - time.perf_counter()) / (len(combinations) - done)
        tried = search(area, winder_brown.used_parameters(transform, pooling), seconds)
        best = max(tried, key=tried.__getitem__)
        tensors[f"{transform} {pooling}"], steps = np.array(best), steps + len(tried)
        material.report(
            f"{transform} {pooling}: ROC area {tried[START]:.2%} to {tried[best]:.2%} in {len(tried)} steps"
        )
    return tensors, steps


def search(score: Callable[[Parameters], float], free: list[str], seconds: float) -> dict[Parameters, float]:
    """Every point that Powell's method tried on its way up from `START`, with its score."""
    end, tried = time.perf_counter() + seconds, {START: score(START)}
    low, start, high = (np.array([getattr(p, name) for name in free]) for p in (LOWEST, START, HIGHEST))

    def loss(shares: np.ndarray) -> float:
        if time.perf_counter() > end:
            raise _OutOfTime
        values = (low * (high / low) ** shares).round(3).clip(low, high)
        if (point := START._replace(**dict(zip(free, values.tolist(), strict=True)))) not in tried:
            tried[point] = score(point)
        return -tried[point]

    with contextlib.suppress(_OutOfTime):
        options = {"maxiter": _SWEEPS, "xtol": _PRECISION, "ftol": 2e-4}
        first = np.log(start / low) / np.log(high / low)
        minimize(loss, first, method="Powell", bounds=[(0, 1)] * len(free), options=options)
    return tried


def roc_area(describe: Callable[..., np.ndarray], pairs: Sequence[PatchPairs]) -> float:
    """The area under the ROC curve: how often a match lies nearer than a non-match does."""
    matching, other = [], []
    for part in pairs:
        a, b = (rows.astype(np.float32) for rows in map(describe, part.spaces, (part.a, part.b)))
        squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
        places = part.a.xy[:, 0] + 1j * part.a.xy[:, 1]
        matching.append(squares.diagonal())
        other.append(np.where(abs(places[:, None] - places) > APART, squares, np.inf).min(1))
    near, far = np.sort(np.concatenate(matching)), np.concatenate(other)
    return float(near.searchsorted(far).mean() / len(near))


RECIPES = {"winder-brown": FittedRecipe(fit_winder_brown, 80)}
