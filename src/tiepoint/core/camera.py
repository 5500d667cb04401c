"""A calibrated camera."""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.values import Value, checked_array


@dataclass(frozen=True, eq=False, repr=False)
class Camera(Value):
    """A 3×3 intrinsic matrix, in pixels of the upright image."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        self._set(matrix=checked_array("an intrinsic matrix", self.matrix, (3, 3), np.float64))
