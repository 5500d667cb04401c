"""Epipolar geometry from a known plane and two matches off it.

Chum, Werner and Matas, "Two-view geometry estimation unaffected by a dominant plane" (DEGENSAC), 2005:
each match off the plane lies on a line through the epipole e, and F = [e]ₓ H.
"""

import numpy as np

from tiepoint.geometry.algebra import TURNS, unit
from tiepoint.geometry.models.model import Model
from tiepoint.geometry.scoring import SAMPSON, U, V, X, Y


def plane_and_parallax(homography: np.ndarray) -> Model:
    """The fundamental matrices that agree with a homography."""
    basis = (TURNS @ homography).reshape(3, 9)

    def solve(samples: np.ndarray) -> np.ndarray:
        x, y, w = (row[0] * samples[..., X] + row[1] * samples[..., Y] + row[2] for row in homography)
        u, v = samples[..., U], samples[..., V]
        lines = np.stack([y - w * v, w * u - x, x * v - y * u], axis=2)
        return np.cross(lines[:, 0], lines[:, 1]) @ basis

    return Model(
        name="fundamental",
        size=2,
        budget=2_000,
        measure=SAMPSON,
        solve=solve,
        generators=np.empty((0, 9, 9)),  # refined later, as a whole, with the plane's matches
        project=unit,
    )
