"""Small linear algebra that several models share."""

import math
from typing import Any

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.geometry.scoring import U, V, X, Y

# The cross-product matrices of the three axes: the directions in which a rotation can move.
TURNS = np.array([np.cross(np.eye(3), axis) for axis in np.eye(3)])
# Vectors with no special direction, to complete a basis with.
_GENERIC = np.sin(np.arange(1.0, 82.0) ** 2).reshape(9, 9)


def skew(vectors: np.ndarray) -> np.ndarray:
    """The matrices [v]ₓ with [v]ₓ w = v × w, of (..., 3) vectors."""
    return (vectors @ TURNS.reshape(3, 9)).reshape(*vectors.shape, 3)


def unit(matrix: np.ndarray) -> np.ndarray:
    """Scaled to a Frobenius norm of 1."""
    return matrix / math.sqrt(np.vdot(matrix, matrix))


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The rotation closest to each (..., 3, 3) matrix."""
    left, _, right = np.linalg.svd(matrix)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def null_vector(rows: np.ndarray) -> np.ndarray:
    """The unit vector that the rows come closest to annihilating."""
    return np.linalg.svd(np.linalg.qr(rows, mode="r"))[2][-1]


@kernel(inline=True)
def cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel(inline=True)
def dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(inline=True)
def triple(array: np.ndarray, row: int, first: int, step: int) -> Any:
    """Three entries of a row: a row (step 1) or a column (step 3) of the 3×3 matrix that it holds."""
    return array[row, first], array[row, first + step], array[row, first + 2 * step]


@kernel(inline=True)
def epipolar_null_space(sample: np.ndarray, basis: np.ndarray) -> None:
    """Fills the rows of a 9×9 array after the first `len(sample)` with matrices that fit the sample.

    Gram-Schmidt needs no pivots, and so favours no entry that a special motion could make zero.
    """
    for i in range(9):
        for j in range(9):
            basis[i, j] = _GENERIC[i, j]
    for k in range(len(sample)):
        a, b = (sample[k, X], sample[k, Y], 1.0), (sample[k, U], sample[k, V], 1.0)
        for i in range(3):
            for j in range(3):
                basis[k, 3 * i + j] = b[i] * a[j]
    for k in range(8):
        length = 0.0
        for j in range(9):
            length += basis[k, j] * basis[k, j]
        scale = 1 / length if length > 1e-24 else 0.0  # a dependent row constrains nothing
        for i in range(k + 1, 9):
            shared = 0.0
            for j in range(9):
                shared += basis[k, j] * basis[i, j]
            for j in range(9):
                basis[i, j] -= shared * scale * basis[k, j]


@kernel(inline=True)
def is_oriented(models: np.ndarray, k: int, sample: np.ndarray) -> bool:
    """Whether every match lies on the same half of its epipolar line, as points in front of cameras do.

    Chum, Werner and Matas, "Epipolar geometry estimation via RANSAC benefits from the oriented epipolar
    constraint", 2004.
    """
    epipole = cross(triple(models, k, 0, 3), triple(models, k, 2, 3))
    other = cross(triple(models, k, 1, 3), triple(models, k, 2, 3))
    if dot(other, other) > dot(epipole, epipole):
        epipole = other
    other = cross(triple(models, k, 0, 3), triple(models, k, 1, 3))
    if dot(other, other) > dot(epipole, epipole):
        epipole = other
    ahead = 0
    for i in range(len(sample)):
        a = sample[i, X], sample[i, Y], 1.0
        line = (
            dot(triple(models, k, 0, 1), a),
            dot(triple(models, k, 3, 1), a),
            dot(triple(models, k, 6, 1), a),
        )
        side = dot(line, cross(epipole, (sample[i, U], sample[i, V], 1.0)))
        ahead += int(side > 0) - int(side < 0)
    return abs(ahead) == len(sample)
