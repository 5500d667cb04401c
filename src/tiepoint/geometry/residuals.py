"""The three ways in which a match can miss a model, each with its derivatives.

A model is its matrix, flattened by rows. A match is (x, y) in image a, or (x, y, z) in space, and (u, v) in
image b. The squared errors work on scalars and on vectors alike. The derivatives fill one row for each
component of the error: its gradient over the matrix, then the component itself.
"""

import math
from typing import Any

import numpy as np

from tiepoint.compute.kernel import kernel


@kernel(inline=True)
def _image_error(p: Any, q: Any, w: Any, u: Any, v: Any) -> Any:
    """The squared distance from (p, q) / w to (u, v); infinite behind the camera, where w is negative."""
    du, dv, twice_w = p - u * w, q - v * w, w + abs(w)
    return 4 * (du * du + dv * dv) / (twice_w * twice_w)


@kernel(inline=True)
def _image_derivatives(m: np.ndarray, point: Any, u: float, v: float, rows: np.ndarray) -> None:
    """For the projection of a homogeneous point by a matrix of three rows."""
    n = len(point)
    p = q = w = 0.0
    for i in range(n):
        p += m[i] * point[i]
        q += m[n + i] * point[i]
        w += m[2 * n + i] * point[i]
    w = 1 / w
    for i in range(n):
        rows[0, i] = rows[1, n + i] = point[i] * w
        rows[1, i] = rows[0, n + i] = 0.0
        rows[0, 2 * n + i] = -p * w * w * point[i]
        rows[1, 2 * n + i] = -q * w * w * point[i]
    rows[0, 3 * n], rows[1, 3 * n] = p * w - u, q * w - v


@kernel(inline=True)
def transfer_error(m: np.ndarray, x: Any, y: Any, _z: Any, u: Any, v: Any) -> Any:
    """The squared distance in image b."""
    return _image_error(
        m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5], m[6] * x + m[7] * y + m[8], u, v
    )


@kernel(inline=True)
def transfer_derivatives(m: np.ndarray, x: float, y: float, _z: float, u: float, v: float, rows: Any) -> None:
    _image_derivatives(m, (x, y, 1.0), u, v, rows)


@kernel(inline=True)
def reprojection_error(m: np.ndarray, x: Any, y: Any, z: Any, u: Any, v: Any) -> Any:
    """The squared distance in the image, for a 3×4 matrix."""
    p, q = m[0] * x + m[1] * y + m[2] * z + m[3], m[4] * x + m[5] * y + m[6] * z + m[7]
    return _image_error(p, q, m[8] * x + m[9] * y + m[10] * z + m[11], u, v)


@kernel(inline=True)
def reprojection_derivatives(
    m: np.ndarray, x: float, y: float, z: float, u: float, v: float, rows: Any
) -> None:
    _image_derivatives(m, (x, y, z, 1.0), u, v, rows)


@kernel(inline=True)
def _epipolar_terms(m: np.ndarray, x: Any, y: Any, u: Any, v: Any) -> Any:
    """The algebraic error, and its gradient over (x, y, u, v)."""
    du, dv = m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]
    dx, dy = m[0] * u + m[3] * v + m[6], m[1] * u + m[4] * v + m[7]
    return du * u + dv * v + (m[6] * x + m[7] * y + m[8]), dx, dy, du, dv


@kernel(inline=True)
def sampson_error(m: np.ndarray, x: Any, y: Any, _z: Any, u: Any, v: Any) -> Any:
    """To first order, the squared distance that both points must move in all (Sampson 1982)."""
    miss, dx, dy, du, dv = _epipolar_terms(m, x, y, u, v)
    return miss * miss / (dx * dx + dy * dy + du * du + dv * dv)


@kernel(inline=True)
def sampson_derivatives(m: np.ndarray, x: float, y: float, _z: float, u: float, v: float, rows: Any) -> None:
    miss, dx, dy, du, dv = _epipolar_terms(m, x, y, u, v)
    scale = 1 / math.sqrt(dx * dx + dy * dy + du * du + dv * dv)
    move = miss * scale * scale
    a, b = (x, y, 1.0), (u, v, 1.0)
    move_a, move_b = (move * dx, move * dy, 0.0), (move * du, move * dv, 0.0)
    for i in range(3):
        for j in range(3):
            rows[0, 3 * i + j] = scale * (b[i] * (a[j] - move_a[j]) - move_b[i] * a[j])
    rows[0, 9] = miss * scale
