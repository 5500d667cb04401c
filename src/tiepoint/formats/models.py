"""A sparse reconstruction, and its files: the points as PLY and the cameras as JSON."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.core.camera import Camera
from tiepoint.core.values import Value
from tiepoint.formats.access import PathLike, writing
from tiepoint.formats.text import heading

VERSION = 1
_VERTEX = np.dtype([("xyz", "<f4", 3), ("rgb", "u1", 3)])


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
        """Where it stood."""
        return -self.rotation.T @ self.translation

    def __repr__(self) -> str:
        x, y, z = self.centre
        return f"Shot(at ({x:.3g}, {y:.3g}, {z:.3g}), {self.camera})"


@dataclass(frozen=True, eq=False, repr=False)
class Model(Value):
    """Cameras and points, at an arbitrary place, turn and scale. True if any were found.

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


def record(model: Model) -> dict[str, Any]:
    """Counts, and every photograph's name under its fate, in JSON's own types."""
    counts = {"found": bool(model), "points": len(model.points), "error": model.error}
    return heading("Model") | counts | {"placed": list(model.shots), "left_out": dict(model.left_out)}


def write_ply(model: Model, path: PathLike) -> None:
    """Writes the coloured points as binary PLY."""
    vertices = np.empty(len(model.points), _VERTEX)
    vertices["xyz"], vertices["rgb"] = model.points, model.colours
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {band}" for band in ("red", "green", "blue")),
        "end_header\n",
    ]
    with writing(path) as file:
        file.write("\n".join(header).encode() + vertices.tobytes())


def write_cameras(model: Model, path: PathLike) -> None:
    """Writes each photograph's camera and pose under its name, in the form that `parse_camera` takes."""
    entries: dict[str, Any] = {"format": "tiepoint", "version": VERSION}
    for name, shot in model.shots.items():
        lens = shot.camera.distortion
        entries[name] = {
            "K": shot.camera.matrix.tolist(),
            "distortion": None if lens is None else lens.tolist(),
            "R": shot.rotation.tolist(),
            "t": shot.translation.tolist(),
            "size": shot.size,
        }
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    with writing(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
