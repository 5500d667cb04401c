"""The files of a sparse reconstruction: the points as PLY and the cameras as JSON."""

import json
from typing import Any

import numpy as np

from tiepoint.core.reconstruction import Model
from tiepoint.formats.access import PathLike, writing
from tiepoint.formats.headed_json import heading

VERSION = 1
_VERTEX = np.dtype([("xyz", "<f4", 3), ("rgb", "u1", 3)])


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
