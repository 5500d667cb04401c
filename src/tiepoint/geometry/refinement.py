"""Improving a model by reweighted Gauss-Newton steps on its geometric error.

Chum, Matas and Kittler, "Locally optimized RANSAC", 2003; Lebeda, Matas and Chum, "Fixing the locally
optimized RANSAC", 2012. `optimise` climbs the score that the search uses. `polish` then measures the noise
and gives the last word to a loss that suits it.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiepoint.geometry.correspondences import Correspondences, squared_errors
from tiepoint.geometry.models.model import Model
from tiepoint.geometry.scoring import VOTE, worth

# MAGSAC++'s cutoff in thresholds. At this width it weighs matches about as a truncated square does.
REACH = 2.0
_ENOUGH_INLIERS = 256
_DAMPING = 1e-10

# By the components of an error. Tolerances count in `Correspondences.pixel`.
_SEARCH_THRESHOLD = {1: 1.0, 2: 3.0}
_LEAST_THRESHOLD = {1: 0.5, 2: 2.0}
_MOST_THRESHOLD = {1: 6.0, 2: 10.0}
_MEDIAN_IN_SIGMAS = {1: 0.6745, 2: 1.1774}
_THRESHOLD_IN_SIGMAS = {1: 3.5, 2: 4.0}
_CORE_IN_SIGMAS = {1: 2.0, 2: 4.0}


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
    model: Model, matrix: np.ndarray, matches: Correspondences, threshold: float, support: float
) -> Fit:
    """Local optimisation of a matrix with about `support` inliers, on enough matches to settle it."""
    weights = np.ones(min(len(matches), int(len(matches) * _ENOUGH_INLIERS / max(support, 1))))
    best, best_score = matrix, 0.0
    for _ in range(12):
        moved, score, _ = _step(model, matrix, matches, weights, REACH * threshold, math.inf)
        if score > best_score:
            best = matrix
        if score < 1.003 * best_score:
            break
        matrix, best_score = moved, score
    return assess(model, best, matches, threshold)


def polish(fit: Fit, matches: Correspondences, threshold: float | None) -> Fit:
    """The final fit on all the matches. With no threshold given, it follows the noise."""
    model, matrix, components = fit.model, fit.matrix, fit.model.measure.components
    for _ in range(2):
        noise, following = measure_noise(fit, matches, threshold)
        weights = np.where(fit.squared < np.inf, matches.weights, 0.0)
        cutoff, core = REACH * max(following, fit.threshold), _CORE_IN_SIGMAS[components] * noise
        for _ in range(10):
            matrix, _, gain = _step(model, matrix, matches, weights, cutoff, core)
            if gain < 0.05 * noise**2:
                break
        fit = assess(model, matrix, matches, following, noise)
    return fit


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
    return max(noise, 1e-9 * pixel), window


def _step(
    model: Model,
    matrix: np.ndarray,
    matches: Correspondences,
    weights: np.ndarray,
    cutoff: float,
    core: float,
) -> tuple[np.ndarray, float, float]:
    """The matrix after one step, its score before, and the fall in squared error that the step promises."""
    system = np.empty((matrix.size + 1, matrix.size + 1))
    score = model.measure.normal_equations(matrix.ravel(), matches.table, weights, cutoff, core, system)
    tangents = model.tangents(matrix)
    normal, slope = tangents @ system[:-1, :-1] @ tangents.T, tangents @ system[-1, :-1]
    size = normal.trace()
    if not 0 < size < math.inf:
        return matrix, score, 0.0
    # Damping holds still the directions that the matches leave free, such as the matrix's scale.
    normal.flat[:: len(normal) + 1] += _DAMPING * size
    step = np.linalg.solve(normal, slope)
    return model.project(matrix - (step @ tangents).reshape(matrix.shape)), score, step @ slope
