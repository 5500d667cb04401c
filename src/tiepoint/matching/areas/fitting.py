"""Planar models fitted to block matches, by expectation maximisation.

A block's peak is either near its true place, or anywhere in reach. The spread of the former is estimated too,
so a deformed specimen gets the model that suits all of it, and not that of its most rigid patch.
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.confidence.uncertainty import jacobian
from tiepoint.geometry.models.generators import PLANAR_GENERATORS
from tiepoint.matching.areas.blocks import REACH, BlockMatches

_ROUNDS = 8
_WIDEST, _FINEST = 2.5, 0.2  # samples, of the inliers' standard deviation
_TAILS = 4.0  # degrees of freedom of their distribution, which is Student's
_REGIONS = 4  # each way, for cross-validation
_AS_GOOD, _LUCK = 1.05, 15  # times the least squared error of any model, and more for each block fewer


class BlockFit(NamedTuple):
    """A model of some block matches.

    Attributes:
        membership: (N,), the probability that each block's peak belongs to the model.
        weights: (N, 2, 2), of each block's residual in samples.
        sigma: the spread of the members, in samples.
    """

    model: str
    matrix: np.ndarray
    membership: np.ndarray
    weights: np.ndarray
    sigma: float


def fit_blocks(blocks: BlockMatches, model: str, matrix: np.ndarray, sigma: float = _WIDEST) -> BlockFit:
    """The model near `matrix`, which is already of its kind, that most blocks agree with."""
    problem, share = _BlockProblem.of(blocks), 0.5
    traces = np.trace(blocks.sharpness, axis1=1, axis2=2)
    # Only its shape counts, or a few crisp blocks would outweigh the rest of the overlap.
    shapes = 2 * blocks.sharpness / (traces[:, None, None] + 1e-12)
    volumes = np.sqrt(np.linalg.det(shapes).clip(0))
    typical = max(float(np.median(blocks.peaks)), 0.1)
    quality = (blocks.peaks / typical).clip(0, 1.5) ** 2 * (traces > 0)
    for _ in range(_ROUNDS):
        residuals = problem.residuals(matrix)
        squares = np.einsum("ni,nij,nj->n", residuals, shapes, residuals)
        tails = 1 + squares / (_TAILS * sigma**2)
        near = share * volumes * tails ** (-_TAILS / 2 - 1) / (2 * math.pi * sigma**2)
        membership = near / (near + (1 - share) / (2 * REACH) ** 2)
        pull = membership * quality * (1 + 2 / _TAILS) / tails
        weights, members = pull[:, None, None] * shapes, membership @ quality + 1e-9
        normal, gradient = problem.equations(model, matrix, residuals, weights)
        matrix = _stepped(model, matrix, normal.sum(0), gradient.sum(0))
        sigma = min(max(math.sqrt(pull @ squares / (2 * members)), _FINEST), _WIDEST)
        share = min(max(members / (quality.sum() + 1e-9), 0.1), 0.95)
    return BlockFit(model, matrix, membership, weights, sigma)


def fit_each_model(blocks: BlockMatches, general: BlockFit) -> dict[str, tuple[np.ndarray, float]]:
    """Each planar model of a general fit's members, and its squared error on regions that were left out."""
    problem, found = _BlockProblem.of(blocks), {}
    places = (problem.a - problem.a.min(0)) / (np.ptp(problem.a, axis=0) + 1e-6) * _REGIONS
    regions = np.eye(_REGIONS**2)[places.astype(int) @ (1, _REGIONS)]
    for model in PLANAR_GENERATORS:
        matrix = general.matrix if model == "homography" else np.eye(3)
        for _ in range(2):  # the first step lands on the least squares, and the second finds their residuals
            residuals = problem.residuals(matrix)
            normal, gradient = problem.equations(model, matrix, residuals, general.weights)
            start, matrix = matrix, _stepped(model, matrix, normal.sum(0), gradient.sum(0))
        others = (np.tensordot(1 - regions, terms, (0, 0)) for terms in (normal, gradient))
        residuals -= (problem.design(model, start) @ (regions @ _solved(*others))[..., None])[..., 0]
        found[model] = matrix, float(np.einsum("ni,nij,nj->", residuals, general.weights, residuals))
    return found


def held_out_error(blocks: BlockMatches, general: BlockFit, matrix: np.ndarray) -> float:
    """The error of `fit_each_model`, for a matrix that owes nothing to the blocks."""
    residuals = _BlockProblem.of(blocks).residuals(matrix)
    return float(np.einsum("ni,nij,nj->", residuals, general.weights, residuals))


def simplest_fit(fits: dict[str, tuple[np.ndarray, float]], general: BlockFit) -> str:
    """The first of `fit_each_model` that predicts nearly as well as any."""
    least = min(error for _, error in fits.values())
    allowed = least * (_AS_GOOD + _LUCK / (general.membership.sum() + 1)) + 1e-9
    return next(model for model, (_, error) in fits.items() if error <= allowed)


class _BlockProblem(NamedTuple):
    """Matched points, and the (N, 2, 2) maps from pixels of b to samples."""

    a: np.ndarray
    b: np.ndarray
    to_samples: np.ndarray

    @classmethod
    def of(cls, blocks: BlockMatches) -> "_BlockProblem":
        frames = blocks.b.frames.astype(float)
        return cls(blocks.a.xy.astype(float), blocks.found.xy.astype(float), np.linalg.inv(frames))

    def residuals(self, matrix: np.ndarray) -> np.ndarray:
        return (self.to_samples @ (self.b - transfer(matrix, self.a))[..., None])[..., 0]

    def design(self, model: str, matrix: np.ndarray) -> np.ndarray:
        return self.to_samples @ jacobian(model, matrix, self.a)

    def equations(
        self, model: str, matrix: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each block's share of the normal equations."""
        design = self.design(model, matrix)
        weighed = design.transpose(0, 2, 1) @ weights
        return weighed @ design, (weighed @ residuals[..., None])[..., 0]


def _solved(normal: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Gauss-Newton steps, which leave alone what the equations do not fix."""
    units = np.sqrt(np.diagonal(normal, axis1=-2, axis2=-1)) + 1e-30
    scaled = normal / units[..., None] / units[..., None, :] + 1e-9 * np.eye(units.shape[-1])
    return np.linalg.solve(scaled, (gradient / units)[..., None])[..., 0] / units


def _stepped(model: str, matrix: np.ndarray, normal: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    return matrix + np.tensordot(_solved(normal, gradient), PLANAR_GENERATORS[model], 1)
