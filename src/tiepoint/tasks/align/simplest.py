"""The simplest planar model that tie points call for, and how well they fix it.

A model is enough when the homography moves the tie points no further from it than their noise would, by
Schwarz's criterion ("Estimating the dimension of a model", 1978).
"""

import math
from dataclasses import replace

import numpy as np

from tiepoint.core.geometry import Geometry
from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.estimate import estimate

_ENTRIES = np.eye(9).reshape(9, 3, 3)
# The directions in which each model's matrix can change.
_FREEDOMS = {
    "translation": _ENTRIES[[2, 5]],
    "similarity": np.array([_ENTRIES[2], _ENTRIES[5], _ENTRIES[0] + _ENTRIES[4], _ENTRIES[3] - _ENTRIES[1]]),
    "affine": _ENTRIES[:6],
    "homography": _ENTRIES[:8],
}
_NEGLIGIBLE = 0.01  # pixels
_CORRELATION = 2.0  # tie points share pixels with their neighbours, so they count for less than their number
_GRID = 17


def simplest(found: Geometry, sizes: np.ndarray) -> Geometry:
    """The simplest model that explains a geometry's tie points, which may be its own."""
    assert found.matrix is not None and found.rms is not None
    a, b, count = found.points_a, found.points_b, len(found.points_a)
    freedom = len(_FREEDOMS[str(found.model)])
    variance = _CORRELATION * found.rms**2 * count / max(2 * count - freedom, 1)
    moved, rays = transfer(found.matrix, a), np.vstack([a.T, np.ones(count)])
    moves = (moved - a).T.ravel()
    for model, directions in _FREEDOMS.items():
        if len(directions) >= freedom:
            break
        allowed = max((freedom - len(directions)) * math.log(2 * count) * variance, count * _NEGLIGIBLE**2)
        # No fit comes nearer than least squares do, and they cost far less than a robust one.
        design = (directions[:, :2] @ rays).reshape(len(directions), -1).T
        if ((design @ np.linalg.lstsq(design, moves)[0] - moves) ** 2).sum() > allowed:
            continue
        fit = estimate(a, b, model=model, sizes=sizes)
        if fit.matrix is not None and ((transfer(fit.matrix, a) - moved) ** 2).sum() <= allowed:
            return with_matrix(replace(found, model=model), fit.matrix)
    return found


def snapped(found: Geometry) -> Geometry:
    """A translation by whole pixels, if it is one as far as can be told: pixels then keep their values."""
    assert found.matrix is not None
    whole = found.model == "translation" and abs(found.matrix - found.matrix.round()).max() < _NEGLIGIBLE
    return with_matrix(found, found.matrix.round() + 0.0) if whole else found


def with_matrix(found: Geometry, matrix: np.ndarray) -> Geometry:
    """The same tie points under another matrix."""
    squares = ((transfer(matrix, found.points_a) - found.points_b) ** 2).sum(1)
    return replace(found, matrix=matrix, rms=math.sqrt(squares.mean()))


def slopes(model: str, matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 2, K): how each point's image moves along each of the model's `_FREEDOMS`."""
    rays = np.c_[points, np.ones(len(points))]
    change = (_FREEDOMS[model] @ rays.T).T
    depths = (rays @ matrix[2])[:, None, None]
    return (change[:, :2] - transfer(matrix, points)[..., None] * change[:, 2:]) / depths


def uncertainty(found: Geometry, sizes: np.ndarray) -> float:
    """The largest standard error, in pixels of the reference, anywhere that the two images overlap."""
    assert found.matrix is not None and found.rms is not None
    steps = np.linspace(0, 1, _GRID)
    grid = transfer(
        np.linalg.inv(found.matrix), np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * sizes[1]
    )
    probes = np.vstack([grid[((grid >= 0) & (grid <= sizes[0])).all(1)], found.points_a])
    ties, wanted = (slopes(str(found.model), found.matrix, points) for points in (found.points_a, probes))
    ties = ties.reshape(-1, ties.shape[2])
    units = np.linalg.norm(ties, axis=0)
    _, strengths, axes = np.linalg.svd(ties / units, full_matrices=False)
    leverage = (((wanted / units) @ axes.T / np.maximum(strengths, 1e-12)) ** 2).sum((1, 2)).max()
    variance = _CORRELATION * found.rms**2 * len(found.points_a) / max(len(ties) - len(units), 1)
    return math.sqrt(leverage * variance)
