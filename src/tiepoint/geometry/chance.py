"""The test against chance: how many models this good would unrelated matches give?

Moisan and Stival, "A probabilistic criterion to detect rigid point matches between two images and estimate
the fundamental matrix", 2004. With n matches, of which k lie within an error that chance reaches with
probability α, the number of false alarms is solutions × (n - m) × C(n, k) × C(k, m) × α^(k - m), for samples
of m. We depart from it twice, because real keypoints are neither independent nor uniform: matches close to a
better one in either image do not count, and α is measured on wrong pairings of the same points.
"""

import math

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.geometry.correspondences import Correspondences, squared_errors
from tiepoint.geometry.refinement import Fit
from tiepoint.geometry.scoring import U, V, X

# -log10 of the false alarms that a model may have. What is left of real matches' dependence needs a margin.
LEAST_SIGNIFICANCE = 1.5
_GRID = 256
_CELLS_PER_EXTENT = 150
_PAIRINGS = 2048
# No match is believed to be more exact than this share of the threshold.
_FINEST = 0.1


def significance(
    fit: Fit, matches: Correspondences, *, among: np.ndarray | None = None, free: int = 0, ease: float = 0.0
) -> float:
    """-log10 of the number of false alarms.

    Args:
        among: a mask of the matches that may testify, when the others have already fixed part of the model.
        free: how many matches the rest of the model can then be made to fit.
        ease: a known lower bound on the probability that a wrong match is an inlier.
    """
    squared, size = fit.squared, fit.model.size
    if among is not None:
        squared, size = np.where(among, squared, np.nan), free
    inliers = np.flatnonzero(squared <= fit.threshold**2)
    outliers = (len(matches) if among is None else int(among.sum())) - len(inliers)
    inliers = independent(matches, inliers[np.argsort(squared[inliers])], fit.threshold)
    if len(inliers) <= size:
        return -math.inf
    total, counts = len(inliers) + outliers, np.arange(1.0, len(inliers) - size + 1)
    shares = np.maximum(squared[inliers[size:]] / fit.threshold**2, _FINEST**2)
    log_chance = math.log(max(_chance(fit, matches), ease)) + np.log(shares) * (
        fit.model.measure.components / 2
    )
    # C(n, k) × C(k, m) = C(n, m) × C(n - m, k - m)
    log_subsets = np.log((total - size + 1 - counts) / counts).cumsum()
    log_tests = math.log(fit.model.solutions * (total - size) * math.comb(total, size))
    return -(log_tests + (log_subsets + counts * log_chance).min()) / math.log(10)


def independent(matches: Correspondences, rows: np.ndarray, threshold: float) -> np.ndarray:
    """Those of `rows` that are not close, in either image, to one kept before them."""
    a, b = (
        1 / max(extent / _CELLS_PER_EXTENT, min(threshold, 2 * matches.pixel)) for extent in matches.extents
    )
    rows = rows.copy()
    return rows[: _thin(matches.table, rows, a, b, np.zeros((2, _GRID, _GRID), np.uint8))]


def verdict(fit: Fit, matches: Correspondences, tries: int) -> tuple[float, str]:
    """The significance of a fit after so many tries, and the reason to refuse it, or ""."""
    name, inliers, penalty = fit.model.name, np.flatnonzero(fit.inliers), math.log10(tries)
    evidence = significance(fit, matches) - penalty
    if evidence < LEAST_SIGNIFICANCE:
        distinct = len(independent(matches, inliers, fit.threshold))
        support = f"{len(inliers)} of {len(matches)} matches"
        if 2 * distinct <= len(inliers):
            support += f" at only {distinct} distinct places"
        return evidence, f"the best {name} model fits {support}, which chance could explain"
    among = _off_line(fit, matches)
    if among is not None:
        free = max(fit.model.size - 2, 0)
        if significance(fit, matches, among=among, free=free) < 0:
            return evidence, "the consistent matches are collinear"
    return evidence, ""


def hopeless(matches: Correspondences, size: int) -> str:
    """Why no model with samples of this size could be proved, or ""."""
    distinct = len(independent(matches, np.arange(len(matches)), matches.pixel))
    if distinct <= size:
        return (
            f"the points are repeated or bunched: {len(matches)} matches, but only {distinct} distinct places"
        )
    for first in (X, U):
        points = matches.table[first : first + 2]
        if np.linalg.eigvalsh(np.cov(points))[0] < matches.pixel**2:
            return "the points are collinear"
    return ""


def _off_line(fit: Fit, matches: Correspondences) -> np.ndarray | None:
    """If half the inliers lie on one line in either image, a mask of the matches that lie off it."""
    points = matches.table.take(np.flatnonzero(fit.inliers)[:32], axis=1)
    x, y, half = points[[X, U]], points[[X + 1, V]], points.shape[1] // 2
    dx, dy = x[:, half : 2 * half] - x[:, :half], y[:, half : 2 * half] - y[:, :half]
    offsets = dx[..., None] * (y[:, None] - y[:, :half, None]) - dy[..., None] * (
        x[:, None] - x[:, :half, None]
    )
    counts = (abs(offsets) < fit.threshold * np.hypot(dx, dy)[..., None]).sum(2)
    side, line = divmod(int(counts.argmax()), half)
    if counts[side, line] <= max(half, 3):
        return None
    on_line = abs(offsets[side, line]) < fit.threshold * math.hypot(dx[side, line], dy[side, line])
    members = np.array([x[side, on_line], y[side, on_line]])
    centre = members.mean(1, keepdims=True)
    normal = np.linalg.svd(members - centre)[0][:, 1]
    first = (X, U)[side]
    return abs(normal @ (matches.table[first : first + 2] - centre)) > 1.5 * fit.threshold


def _chance(fit: Fit, matches: Correspondences) -> float:
    """The probability that a wrong match is an inlier."""
    components, count = fit.model.measure.components, len(matches)
    if components == 1:
        uniform = 4 * fit.threshold / min(matches.extents)
    else:
        uniform = 2 * math.pi * (fit.threshold / matches.extents[1]) ** 2
    kept = min(count, _PAIRINGS)
    shifts = np.arange(1, min(_PAIRINGS // kept + 1, kept))
    wrong = np.tile(matches.table[:, :kept], len(shifts))
    wrong[U : V + 1] = matches.table[U : V + 1].take(
        (shifts[:, None] + np.arange(kept)).ravel() % kept, axis=1
    )
    squared = squared_errors(fit.model.measure, fit.matrix, wrong)
    # Few pairings fall within the threshold itself, so a wider one is counted too, and scaled down.
    measured = (
        (np.count_nonzero(squared < (width * fit.threshold) ** 2) - 2) / len(squared) / width**components
        for width in (1, 4)
    )
    return min(max(uniform, *measured), 1.0)


@kernel
def _thin(table: np.ndarray, rows: np.ndarray, density_a: float, density_b: float, taken: np.ndarray) -> int:
    """Moves the independent rows to the front and counts them. Each claims 3×3 cells of a grid that wraps."""
    count, wrap = 0, _GRID - 1
    for row in rows:
        x, y = int(table[X, row] * density_a + 1e9), int(table[X + 1, row] * density_a + 1e9)
        u, v = int(table[U, row] * density_b + 1e9), int(table[V, row] * density_b + 1e9)
        if not (taken[0, y & wrap, x & wrap] | taken[1, v & wrap, u & wrap]):
            for i in range(-1, 2):
                for j in range(-1, 2):
                    taken[0, (y + i) & wrap, (x + j) & wrap] = taken[1, (v + i) & wrap, (u + j) & wrap] = 1
            rows[count] = row
            count += 1
    return count
