"""The fundamental matrix, from seven matches or from eight and more.

Hartley and Zisserman, "Multiple View Geometry", 2004, chapter 11.
"""

import functools

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import local
from tiepoint.compute.vector import LANES
from tiepoint.geometry.algebra import (
    TRACELESS,
    TURNS,
    cross,
    dot,
    is_oriented,
    null_space_of,
    null_vector,
    skew,
    triple,
)
from tiepoint.geometry.correspondences import homogeneous
from tiepoint.geometry.models.model import Model, solve_with
from tiepoint.geometry.orbits import from_left, from_right
from tiepoint.geometry.polynomials import cubic_roots
from tiepoint.geometry.scoring import SAMPSON


@kernel
def _seven_point(samples: np.ndarray, models: np.ndarray) -> int:
    """Two matrices P and Q fit a sample; det(P + t Q) = 0 is a cubic in t."""
    basis, roots = local((9, 9), np.float64), local(3, np.float64)
    bases, count = local((9, 9, LANES), np.float32), 0
    for index, sample in enumerate(samples):
        null_space_of(samples, index, bases, basis)
        p0, p1, p2 = triple(basis, 7, 0), triple(basis, 7, 3), triple(basis, 7, 6)
        q0, q1, q2 = triple(basis, 8, 0), triple(basis, 8, 3), triple(basis, 8, 6)
        pp, qq, pq, qp = cross(p1, p2), cross(q1, q2), cross(p1, q2), cross(q1, p2)
        linear, square = dot(q0, pp) + dot(p0, pq) + dot(p0, qp), dot(p0, qq) + dot(q0, pq) + dot(q0, qp)
        for root in range(cubic_roots(dot(p0, pp), linear, square, dot(q0, qq), roots)):
            for j in range(9):
                models[count, j] = basis[7, j] + roots[root] * basis[8, j]
            count += is_oriented(models, count, sample)
    return count


def eight_point(table: np.ndarray) -> np.ndarray:
    """The matrix of least algebraic error, of any rank."""
    a, b = homogeneous(table)
    return null_vector((b[:, None] * a).reshape(9, -1).T).reshape(3, 3)


def _rank_two(matrix: np.ndarray) -> np.ndarray:
    left, values, right = np.linalg.svd(matrix)
    return (left[:, :2] * (values[:2] / values[0])) @ right[:2]


def _on_the_right_half(matrix: np.ndarray, table: np.ndarray, tolerance: float) -> np.ndarray:
    """The oriented epipolar constraint, with the sign that most matches have."""
    a, b = homogeneous(table)
    epipole = np.linalg.svd(matrix)[0][:, 2]
    through_b = skew(epipole) @ b
    side = np.einsum("in,in->n", through_b, matrix @ a) > 0
    at_epipole = through_b[0] ** 2 + through_b[1] ** 2 < (4 * tolerance * epipole[2]) ** 2
    return (side == (2 * np.count_nonzero(side) > len(side))) | at_epipole


FUNDAMENTAL = Model(
    name="fundamental",
    size=7,
    solutions=3,
    budget=40_000,
    measure=SAMPSON,
    solve=functools.partial(solve_with, _seven_point, 3),
    fit=lambda table: _rank_two(eight_point(table)),
    generators=np.concatenate([from_right(TURNS), from_left(TRACELESS)]),
    project=_rank_two,
    admits=_on_the_right_half,
)
