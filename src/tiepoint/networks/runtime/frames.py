"""From a refining network's outputs to 2×2 matrices. `xp` is NumPy in use, and PyTorch in training."""

from types import ModuleType
from typing import Any

_NARROWEST = 0.05  # keeps a saturated output from flattening a frame


def rotations(directions: Any, xp: ModuleType) -> Any:
    """(N, 2, 2) rotations towards (N, 2) directions of any length."""
    angles = xp.arctan2(directions[:, 1], directions[:, 0] + 1e-8)
    cos, sin = xp.cos(angles), xp.sin(angles)
    return xp.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)


def shapes(outputs: Any, xp: ModuleType) -> Any:
    """(N, 2, 2) shapes of determinant 1 that keep the vertical, from (N, 3) outputs."""
    a, b, c = xp.tanh(outputs).T
    width, height = (1 + a).clip(_NARROWEST), (1 + c).clip(_NARROWEST)
    return (xp.stack([width, 0 * b, b, height], 1) / xp.sqrt(width * height)[:, None]).reshape(-1, 2, 2)
