"""Kernels that hold models against all the matches.

Barath, Noskova, Ivashechkin and Matas, "MAGSAC++, a fast, reliable and accurate robust estimator", 2020:
a match is worth its likelihood, averaged over all noise levels up to a cutoff. The paper tabulates
incomplete gamma functions; here two powers of 1 - (error / cutoff)² stand for them to within 0.5%, which
needs no table and so runs on vectors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, local
from tiepoint.compute.vector import LANES, bits, count_bits, splat, sum_lanes, vmax
from tiepoint.geometry import residuals

# The rows of an array of matches. Z is used by points in space only.
X, Y, Z, U, V, VOTE = range(6)
# Matches are scored in blocks of this many, and a model may be dropped after each.
BLOCK = 64


def worth(slack: Any) -> Any:
    """MAGSAC++'s score of one match, from 0 to 1, given 1 - (error / cutoff)² or 0 if that is less."""
    square = slack * slack
    return square * (0.078 + 0.922 * square * slack)


_worth = kernel(inline=True)(worth)


@kernel(inline=True)
def _influence(slack: float) -> float:
    """The derivative of `worth`, scaled to reach 1: a match's weight in least squares."""
    return slack * (0.0327 + 0.9673 * slack * slack * slack)


class Measure(NamedTuple):
    """The kernels for one kind of error, which has `components` dimensions."""

    components: int
    squared_errors: Callable[..., None]
    score: Callable[..., float]
    normal_equations: Callable[..., float]


def _measure(error: Any, derivatives: Any, components: int, entries: int) -> Measure:
    width = entries + 1

    @kernel
    def squared_errors(model: np.ndarray, matches: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(out)):
            out[i] = error(model, matches[X, i], matches[Y, i], matches[Z, i], matches[U, i], matches[V, i])

    @kernel
    def score(
        models: np.ndarray, matches: np.ndarray, cutoff: float, pace: float, grace: float, out: np.ndarray
    ) -> float:
        """Writes each model's score and its number of matches within the cutoff to the two rows of `out`.

        `matches` is float32, padded with NaN to whole blocks. A model that falls `grace` behind `pace`
        inliers a match is dropped, and gets zeros. Returns the share of inliers seen under dropped models.
        """
        n = matches.shape[1]
        shrink = 1 / (cutoff * cutoff)
        dropped_inliers, dropped_seen = 0, 1
        for k in range(len(models)):
            model, total, inliers = models[k], splat(0.0), 0
            for start in range(0, n, BLOCK):
                for i in range(start, start + BLOCK, LANES):
                    x, y, z = load(matches, X * n + i), load(matches, Y * n + i), load(matches, Z * n + i)
                    squared = error(model, x, y, z, load(matches, U * n + i), load(matches, V * n + i))
                    slack = vmax(1 - squared * shrink, 0.0)
                    total += _worth(slack) * load(matches, VOTE * n + i)
                    inliers += count_bits(bits(slack > 0))
                if inliers < pace * start - grace:
                    dropped_inliers += inliers
                    dropped_seen += start + BLOCK
                    total, inliers = splat(0.0), 0
                    break
            out[0, k], out[1, k] = sum_lanes(total), inliers
        return dropped_inliers / dropped_seen

    @kernel
    def normal_equations(
        model: np.ndarray,
        matches: np.ndarray,
        weights: np.ndarray,
        cutoff: float,
        core: float,
        out: np.ndarray,
    ) -> float:
        """Writes [J r]ᵀ W [J r] over the first `len(weights)` matches, and returns their score.

        W is MAGSAC++'s weight times Cauchy's at the scale `core`. `weights` are inverse variances.
        """
        rows, total = local((2, width), np.float64), local((width, width), np.float64)
        for i in range(width):
            for j in range(width):
                total[i, j] = 0.0
        shrink, sharpen, score = 1 / (cutoff * cutoff), 1 / (core * core), 0.0
        for k in range(len(weights)):
            x, y, z, u, v = matches[X, k], matches[Y, k], matches[Z, k], matches[U, k], matches[V, k]
            squared = error(model, x, y, z, u, v)
            slack = 1 - squared * shrink
            if slack > 0 and weights[k] > 0:
                derivatives(model, x, y, z, u, v, rows)
                score += matches[VOTE, k] * _worth(slack)
                weight = (
                    matches[VOTE, k] * weights[k] * _influence(slack) / (1 + squared * weights[k] * sharpen)
                )
                for i in range(width):
                    for j in range(width):
                        for row in range(components if j >= i else 0):
                            total[i, j] += weight * rows[row, i] * rows[row, j]
        for i in range(width):
            for j in range(i, width):
                out[i, j] = out[j, i] = total[i, j]
        return score

    return Measure(components, squared_errors, score, normal_equations)


TRANSFER = _measure(residuals.transfer_error, residuals.transfer_derivatives, 2, 9)
SAMPSON = _measure(residuals.sampson_error, residuals.sampson_derivatives, 1, 9)
REPROJECTION = _measure(residuals.reprojection_error, residuals.reprojection_derivatives, 2, 12)
