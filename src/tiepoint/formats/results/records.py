"""Results as JSON and CSV, for other programs."""

import dataclasses
import json
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.values import Value
from tiepoint.formats.access import PathLike, writing
from tiepoint.formats.headed_json import heading
from tiepoint.formats.text.tables import Columns, text_of_rows


def type_name(value: Any) -> str:
    """The name under which a result is stored. A subclass, such as a GPU's features, takes its base's."""
    return next((kind for kind in type(value).__mro__ if Value in kind.__bases__), type(value)).__name__


def record(result: Features | Geometry, *, omit: Collection[str] = ()) -> dict[str, Any]:
    """A result as strict JSON's own types: a few counts, then every field that is not in `omit`."""
    return {name: _plain(value) for name, value in _entries(result).items() if name not in omit}


def write_json(result: Features | Geometry, path: PathLike) -> None:
    """Writes the whole `record`."""
    with writing(path) as file:
        file.writelines(_json(_entries(result)))
        file.write(b"\n")


def write_csv(result: Features | Geometry, path: PathLike) -> None:
    """Writes a header, and a row for each tie point or feature."""
    if isinstance(result, Geometry):
        names, left, right = ["x_a", "y_a", "x_b", "y_b"], result.points_a, result.points_b
    else:
        points, right = result.keypoints, result.descriptors
        names = ["x", "y", "scale", "angle", "score", *(f"frame_{i}{j}" for i, j in np.ndindex(2, 2))]
        names += [f"d{k}" for k in range(right.shape[1])]
        left = np.c_[points.xy, points.scales, points.angles, points.scores, points.frames.reshape(-1, 4)]
    columns = Columns(left, [b"\n"] + [b","] * (left.shape[1] - 1)), Columns(right, [b","] * right.shape[1])
    with writing(path) as file:
        file.write(",".join(names).encode())
        file.writelines(text_of_rows(*columns))
        file.write(b"\n")


def _entries(result: Features | Geometry) -> dict[str, Any]:
    counts: dict[str, Any]
    if isinstance(result, Features):
        counts = {"count": len(result)}
    else:
        counts = {
            "found": bool(result),
            "inlier_count": len(result.points_a),
            "match_count": len(result.inliers),
        }
    return heading(type_name(result)) | counts | _fields(result)


def _fields(value: Value) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _json(value: Any) -> Iterator[bytes]:
    """What `json.dumps` makes of a plain value, without a Python object for each number of its arrays."""
    if isinstance(value, (Value, dict)):
        for number, (name, part) in enumerate((value if isinstance(value, dict) else _fields(value)).items()):
            yield f'{", " if number else "{"}"{name}": '.encode()
            yield from _json(part)
        yield b"}"
    elif isinstance(value, np.ndarray) and value.size and value.ndim and value.dtype.kind in "uif":
        # Before a number, a list ends and another starts for each of its last indices that is 0.
        depths = (sum(not any(at[k:]) for k in range(len(at))) for at in np.ndindex(value.shape[1:]))
        marks = [b"]" * depth + b", " + b"[" * depth for depth in depths]
        blocks = text_of_rows(Columns(value.reshape(len(value), -1), marks, missing=b"null"))
        yield b"[" * value.ndim + next(blocks).removeprefix(marks[0])
        yield from blocks
        yield b"]" * value.ndim
    else:
        yield json.dumps(_plain(value), allow_nan=False).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Value):
        return {name: _plain(part) for name, part in _fields(value).items()}
    if isinstance(value, (tuple, list)):
        return [_plain(part) for part in value]
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind != "f":
        return value.tolist()
    if isinstance(value, np.ndarray):
        # By way of its shortest text, a float32 0.1 stays 0.1 and does not become 0.10000000149011612.
        numbers = value if value.dtype == np.float64 else value.astype(str).astype(np.float64)
        return np.where(np.isfinite(numbers), numbers, np.array(None)).tolist()
    if isinstance(value, (float, np.floating)):
        return float(value) if math.isfinite(value) else None
    return value
