"""Translation, similarity and affine maps: linear families, each the span of a few matrices."""

import numpy as np

from tiepoint.geometry.gauss_newton import from_left
from tiepoint.geometry.models.generators import PLANAR_GENERATORS
from tiepoint.geometry.models.model import ModelFamily
from tiepoint.geometry.scoring import TRANSFER, VOTE, U, V, X, Y


def _linear_family(name: str, budget: int) -> ModelFamily:
    """The identity plus any combination of the model's generators."""
    basis = PLANAR_GENERATORS[name].reshape(-1, 9)
    identity, top_rows = np.eye(3).ravel(), basis[:, :6].reshape(-1, 2, 3)

    def solve(samples: np.ndarray) -> np.ndarray:
        """Least squares, so a sample may be of any size."""
        a, b = samples[..., X : Y + 1], samples[..., U : V + 1]
        effects = a @ top_rows[..., :2].reshape(-1, 2).T + top_rows[..., 2].ravel()
        design = effects.reshape(*a.shape[:2], -1, 2).swapaxes(1, 2).reshape(len(a), len(basis), -1)
        # The ridge turns a degenerate sample into one more bad model instead of an error.
        normal = design @ design.swapaxes(1, 2)
        normal += np.eye(len(basis)) * 1e-14 * normal.trace(axis1=1, axis2=2)[:, None, None]
        return identity + np.linalg.solve(normal, design @ (b - a).reshape(len(a), -1, 1))[..., 0] @ basis

    return ModelFamily(
        name=name,
        size=len(basis) // 2,
        budget=budget,
        measure=TRANSFER,
        solve=solve,
        fit=lambda table: solve(table[:VOTE].T[None]).reshape(3, 3),
        generators=from_left(PLANAR_GENERATORS[name]),
    )


TRANSLATION = _linear_family("translation", 2_000)
SIMILARITY = _linear_family("similarity", 10_000)
AFFINE = _linear_family("affine", 20_000)
