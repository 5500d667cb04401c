"""A sparse reconstruction: posed cameras, and the points that they see."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tiepoint.core.camera import Camera
from tiepoint.core.values import Value


@dataclass(frozen=True, eq=False, repr=False)
class Shot(Value):
    """The camera that took one photograph.

    Attributes:
        camera, size: its intrinsics, width and height, in pixels of the upright image.
        rotation, translation: x_camera = R x + t, with x right, y down and z ahead.
    """

    camera: Camera
    size: tuple[int, int]
    rotation: np.ndarray
    translation: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        """The camera's position in the world."""
        return -self.rotation.T @ self.translation

    def __repr__(self) -> str:
        x, y, z = self.centre
        return f"Shot(at ({x:.3g}, {y:.3g}, {z:.3g}), {self.camera})"


@dataclass(frozen=True, eq=False, repr=False)
class Model(Value):
    """A reconstruction's cameras and points, up to a similarity. True if any were found.

    Attributes:
        shots: by the photograph's name.
        points, colours: (N, 3) float64, and (N, 3) uint8 RGB.
        error: the mean reprojection error in pixels, or `None` without a model.
        left_out: why each other photograph has no place in it.
    """

    shots: Mapping[str, Shot]
    points: np.ndarray
    colours: np.ndarray
    error: float | None
    left_out: Mapping[str, str]

    def __bool__(self) -> bool:
        return bool(self.shots)

    def __repr__(self) -> str:
        placed = f"{len(self.shots):,} of {len(self.shots) + len(self.left_out):,} photographs"
        if not self:
            return f"Model({placed})"
        return f"Model({placed}, {len(self.points):,} points, error {self.error:.2f} px)"
