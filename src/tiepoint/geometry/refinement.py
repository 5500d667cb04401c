"""Improving a model by reweighted Gauss-Newton steps on its geometric error.

Chum, Matas and Kittler, "Locally optimized RANSAC", 2003; Lebeda, Matas and Chum, "Fixing the locally
optimized RANSAC", 2012. `optimise` climbs the score that the search uses. `polish` then measures the noise
and gives the last word to a loss that suits it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.geometry.correspondences import Correspondences, as_blocks, squared_errors
from tiepoint.geometry.models.model import Model
from tiepoint.geometry.scoring import VOTE, worth

# MAGSAC++'s cutoff in thresholds. At this width it weighs matches about as a truncated square does.
REACH = 2.0
_ENOUGH_INLIERS = 400

# By the components of an error. Tolerances count in `Correspondences.pixel`.
_NOISELESS = 1e-2
_SEARCH_THRESHOLD = {1: 1.0, 2: 3.0}
_LEAST_THRESHOLD = {1: 0.5, 2: 2.0}
_MOST_THRESHOLD = {1: 6.0, 2: 10.0}
_MEDIAN_IN_SIGMAS = {1: 0.6745, 2: 1.1774}
_THRESHOLD_IN_SIGMAS = {1: 3.5, 2: 4.0}
_CUTOFF_IN_SIGMAS = {1: 7.0, 2: 8.0}
_CORE_IN_SIGMAS = {1: 1.5, 2: 4.0}


@dataclass(frozen=True)
class Fit:
    """A model held against a set of matches, in their coordinates.

    Attributes:
        squared: (N,) squared errors; infinite for a match behind a camera.
        threshold: the largest error of an inlier.
        score: MAGSAC++'s, with a cutoff of `REACH` thresholds.
        noise: the standard deviation of each component of an inlier's error, once polished.
    """

    model: Model
    matrix: np.ndarray
    squared: np.ndarray
    threshold: float
    score: float
    noise: float = math.nan

    @property
    def inliers(self) -> np.ndarray:
        return self.squared <= self.threshold**2


def search_threshold(model: Model, matches: Correspondences, threshold: float | None) -> float:
    """The caller's threshold, or one to work with until the noise is known."""
    return threshold or _SEARCH_THRESHOLD[model.measure.components] * matches.pixel


def assess(
    model: Model, matrix: np.ndarray, matches: Correspondences, threshold: float, noise: float = math.nan
) -> Fit:
    """Holds a matrix against the matches."""
    squared, cutoff = squared_errors(model.measure, matrix, matches.table), REACH * threshold
    near = np.flatnonzero(squared < cutoff**2)
    if model.admits and len(near):
        behind = ~model.admits(matrix, matches.table.take(near, axis=1), cutoff)
        squared[near[behind]], near = np.inf, near[~behind]
    score = worth(1 - squared[near] / cutoff**2) @ matches.table[VOTE][near]
    return Fit(model, matrix, squared, threshold, score, noise)


def optimise(
    model: Model, matrices: ArrayLike, matches: Correspondences, threshold: float, best: Fit | None = None
) -> Fit:
    """Local optimisation from each of several matrices. Returns the best of the results and of `best`."""
    entries, cutoff, blocks = model.generators.shape[1], REACH * threshold, matches.blocks
    matrices = np.array(matrices).reshape(-1, entries)
    scores, supports = results = np.empty((2, len(matrices)))
    model.measure.score(matrices, blocks, cutoff, 0.0, 0.0, results)
    count = min(len(matches), int(len(matches) * _ENOUGH_INLIERS / max(supports.max(), 1)))
    model.measure.descend(matrices, model.generators, blocks, count, cutoff, math.inf, 0.03 * cutoff**2)
    model.measure.score(matrices, blocks, cutoff, 0.0, 0.0, results)
    # Matches behind a camera can only lower a score, so the first score to fall short ends the look.
    for index in np.argsort(-scores, kind="stable"):
        if best and scores[index] <= best.score + 0.1:
            break
        fit = assess(model, model.project(matrices[index].reshape(3, -1)), matches, threshold)
        best = best if best and best.score >= fit.score else fit
    assert best
    return best


def polish(fit: Fit, matches: Correspondences, threshold: float | None) -> Fit:
    """The final fit on all the matches. With no threshold given, it follows the noise."""
    model, components = fit.model, fit.model.measure.components
    for _ in range(2):
        noise, following = measure_noise(fit, matches, threshold)
        cutoff, core = _CUTOFF_IN_SIGMAS[components] * noise, _CORE_IN_SIGMAS[components] * noise
        if components == 2:
            cutoff = max(cutoff, REACH * max(following, fit.threshold))
        near, matrix = (
            as_blocks(matches.table.compress(fit.squared < (2 * cutoff) ** 2, axis=1)),
            fit.matrix.copy(),
        )
        model.measure.descend(
            matrix.reshape(1, -1), model.generators, near, near.shape[1], cutoff, core, 0.02 * noise**2
        )
        fit = assess(model, model.project(matrix), matches, following, noise)
    return _exactly(fit, matches) if noise < _NOISELESS * matches.pixel else fit


def _exactly(fit: Fit, matches: Correspondences) -> Fit:
    """Noiseless matches deserve all of float64, and for them the linear fit is exact."""
    exact = fit.squared < (_NOISELESS * matches.pixel) ** 2
    if fit.model.fit is None or exact.sum() < 2 * fit.model.size:
        return fit
    matrix = fit.model.fit(matches.table.compress(exact, axis=1))
    linear = assess(fit.model, matrix, matches, fit.threshold, fit.noise)
    better = linear.squared[exact].sum() < fit.squared[exact].sum() and linear.score > fit.score - 0.5
    return linear if better else fit


def measure_noise(fit: Fit, matches: Correspondences, threshold: float | None) -> tuple[float, float]:
    """The noise by the inliers' median error, and the threshold that agrees with it."""
    components, pixel = fit.model.measure.components, matches.pixel
    least, most = _LEAST_THRESHOLD[components] * pixel, _MOST_THRESHOLD[components] * pixel
    if threshold is not None:
        least = most = threshold
    ranked = np.sort(fit.squared[fit.squared < most**2])
    window, noise = max(fit.threshold, least), fit.threshold
    for _ in range(6):
        count = int(ranked.searchsorted(window**2))
        if count <= fit.model.size:
            break
        # The model can bring a sample's worth of errors to zero, so those say nothing.
        noise = math.sqrt(ranked[(count + fit.model.size) // 2]) / _MEDIAN_IN_SIGMAS[components]
        window = min(max(_THRESHOLD_IN_SIGMAS[components] * noise, least), most)
    return max(noise, 1e-3 * pixel), window
