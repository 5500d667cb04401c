"""Radial distortion: a lens shows the ideal point q, measured from the centre, at q (1 + k |q|²)."""

import numpy as np

STRONGEST = 0.125  # of barrel distortion, with the corners at radius 1; at 4/27 they have no ideal point


def undistortion(squared: np.ndarray, k: float | np.ndarray) -> np.ndarray:
    """The factor that takes points at these squared radii to their ideal places, by Newton's method."""
    bend = k * squared
    factor = 1 - bend / (1 + 3 * bend)
    for _ in range(3):
        term = bend * factor * factor
        factor = factor - (factor * (1 + term) - 1) / (1 + 3 * term)
    return factor
