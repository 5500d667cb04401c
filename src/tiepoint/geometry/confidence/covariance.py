"""The covariance of a least-squares fit to tie points whose errors are correlated with their neighbours'.

Neighbours share pixels, relief and the lens's error, so the textbook covariance is several times too small.
A block jackknife (Künsch, 1989) measures what each part of the image does to the fit instead.
"""

from typing import NamedTuple

import numpy as np

_STRIPS = 4  # the points are cut into so many strips, and each strip into as many blocks
_RIDGE = 0.02  # a block that alone fixes some direction must not send the fit to infinity


class Covariance(NamedTuple):
    """Of K parameters.

    Attributes:
        matrix: (K, K), with the correlation allowed for.
        inverse_normal: (K, K), (JᵀJ)⁻¹.
        design_effect: how many times larger the variances are than independent errors would leave them.
        freedom: the degrees of freedom with which `matrix` is known.
    """

    matrix: np.ndarray
    inverse_normal: np.ndarray
    design_effect: float
    freedom: int

    @property
    def student(self) -> float:
        """Student's two-sided 95% quantile over the normal one, by the series in 1 / `freedom`."""
        return 1 + 1.21 / self.freedom + 1.44 / self.freedom**2 + 2.8 / self.freedom**3


def block_jackknife(jacobian: np.ndarray, residuals: np.ndarray, xy: np.ndarray) -> Covariance:
    """From the (N, C, K) derivatives and (N, C) residuals of points that lie at (N, 2) `xy`."""
    (count, components, size), blocks = jacobian.shape, _STRIPS**2
    rows = np.zeros((blocks, -(-count // blocks), components, size + 1))
    block, place = _blocks(xy)
    rows[block, place] = np.concatenate([jacobian, residuals[..., None]], 2)
    rows = rows.reshape(blocks, -1, size + 1)
    systems = rows.transpose(0, 2, 1) @ rows
    total = systems.sum(0)

    # Parameters in which the normal matrix is the identity.
    scales = np.sqrt(total.diagonal()[:size]) + 1e-150
    strengths, axes = np.linalg.eigh(total[:size, :size] / scales / scales[:, None])
    whiten = axes / np.sqrt(np.maximum(strengths, 1e-15)) / scales[:, None]
    leverages, pulls = whiten.T @ systems[:, :size, :size] @ whiten, systems[:, size, :size] @ whiten
    # A robust or weighted fit is not at the optimum of these squares, so the moves count from that optimum.
    pulls -= leverages @ pulls.sum(0)
    gains = np.linalg.inv((1 + _RIDGE) * np.eye(size) - leverages)
    moves, spare = (gains @ pulls[..., None])[..., 0], max(count * components - size, 1)
    jackknife, independent = moves.T @ moves, max(total[size, size] / spare, 1e-300)
    # So few blocks measure single directions roughly, so most of the weight goes to the mean over them all.
    expected = np.vdot(gains @ gains, leverages - leverages @ leverages)  # the trace, for independent errors
    variance = max(jackknife.trace() / max(expected, 1), independent)
    jackknife *= (blocks - 1) / blocks
    matrix = whiten @ (jackknife + 2 * variance * np.eye(size)) @ whiten.T / 3
    return Covariance(matrix, whiten @ whiten.T, variance / independent, min(spare, 2 * blocks))


def _blocks(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's block, and its place in it. Blocks hold equally many points."""
    count, blocks, ranks = len(xy), _STRIPS**2, np.empty(len(xy), np.intp)
    ranks[xy[:, 0].argsort()] = np.arange(count)
    heights = (xy[:, 1] - xy[:, 1].min()) / (2 * np.ptp(xy[:, 1]) or 1)
    ranks[(ranks * _STRIPS // count + heights).argsort()] = np.arange(count)
    return ranks * blocks // count, ranks % -(-count // blocks)
