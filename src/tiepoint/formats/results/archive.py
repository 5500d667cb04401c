"""Results in NumPy's .npz, whole and without pickle.

The entry "header" is JSON text with the format's name and version and the result's fields. Each array is
an entry of its own, named by its path among the fields, such as "keypoints.xy".
"""

import dataclasses
import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from tiepoint.core.camera import Camera
from tiepoint.core.errors import TiepointError, check_count, check_name, check_range
from tiepoint.core.features import Features
from tiepoint.core.geometry import MODELS, Geometry
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.values import Value, checked_array
from tiepoint.formats.access import PathLike, check_version, reading, unchecked, writing
from tiepoint.formats.results.records import type_name

VERSION = 1
_TYPES = {kind.__name__: kind for kind in (Camera, Features, Geometry, Keypoints)}
_FOREIGN = "it is not an .npz file that tiepoint saved"
_LONGEST = 1e11  # pixels on a side


def write_archive(result: Features | Geometry, path: PathLike) -> None:
    """Writes every field of a result."""
    arrays: dict[str, Any] = {}
    header = {"format": "tiepoint", "version": VERSION, "result": _take_apart(result, (), arrays)}
    with writing(path) as file:
        np.savez(file, header=json.dumps(header), **arrays)


def load(path: PathLike) -> Features | Geometry:
    """The result that `save` wrote to an .npz file."""
    with reading(path, "result") as file, unchecked():
        if not file.peek(2).startswith(b"PK"):
            raise TiepointError(_FOREIGN)
        with np.load(file, allow_pickle=False) as arrays:
            text = str(arrays["header"]) if "header" in arrays else ""
            if '"format": "tiepoint"' not in text:
                raise TiepointError(_FOREIGN)
            header = json.loads(text)
            check_version(header["version"], VERSION)
            result = _put_together(header["result"], arrays)
        if isinstance(result, Features):
            _check_features(result)
        elif isinstance(result, Geometry):
            _check_geometry(result)
        else:
            raise TiepointError(_FOREIGN)
        return result


def _check_features(features: Features) -> None:
    """The types trust the code that makes them, which a file has not earned."""
    _check_types(features, keypoints=Keypoints, descriptor=str)
    if features.descriptors.dtype.kind not in "buif":
        raise TiepointError(f"descriptors must be real numbers, not {features.descriptors.dtype}")
    check_range("ratio", features.ratio, 0, 1, above=True)
    check_count("orientation", features.orientation, 1, 8)
    for length in () if features.size is None else checked_array("size", features.size, (2,), np.float64):
        check_range("a width or height", float(length), 1, _LONGEST)


def _check_geometry(found: Geometry) -> None:
    measure, sides = numbers.Real if found else numbers.Real | None, (found.keypoints_a, found.keypoints_b)
    _check_types(found, rms=measure, threshold=measure, significance=numbers.Real, reason=str, tried=tuple)
    _check_types(found, keypoints_a=Keypoints | None, keypoints_b=Keypoints | None, scene=str | None)
    _check_types(found, points_a=np.ndarray, points_b=np.ndarray, inliers=np.ndarray)
    checked_array("the measures", [x or 0.0 for x in (found.rms, found.threshold)], (2,), np.float64)
    float(found.significance)  # it may be infinite, but no whole number beyond all floats
    if not all(isinstance(name, str) for name in found.tried):
        raise TiepointError("its field 'tried' must hold names")
    if found:
        check_name("model", found.model, MODELS)
    count, inliers = len(checked_array("inliers", found.inliers, (None,), bool)), len(found.points_a)
    shapes = {"points_a": (inliers, 2), "points_b": (inliers, 2), "matches": (count, 2), "translation": (3,)}
    for name, shape in (shapes | {"matrix": (3, 3), "rotation": (3, 3)}).items():
        if (array := getattr(found, name)) is not None:
            _check_types(found, **{name: np.ndarray})
            checked_array(name, array, shape, np.int64 if name == "matches" else np.float64)
    if found.matches is not None and count:
        ends = [math.inf if side is None else len(side) for side in sides]
        if found.matches.dtype == bool or not ((found.matches >= 0) & (found.matches < ends)).all():
            raise TiepointError("its matches are not rows of its keypoints")


def _check_types(result: Value, **kinds: Any) -> None:
    for name, kind in kinds.items():
        if not isinstance(value := getattr(result, name), kind):
            raise TiepointError(f"its field {name!r} cannot be {value!r:.60}")


def _take_apart(value: Any, path: tuple[str, ...], arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise TiepointError(f"cannot save {'.'.join(path)}: it holds objects, not numbers")
        arrays[".".join(path)] = value
        return {"array": ".".join(path)}
    if isinstance(value, Value):
        names = [field.name for field in dataclasses.fields(value)]
        fields = {name: _take_apart(getattr(value, name), (*path, name), arrays) for name in names}
        return {"type": type_name(value), "fields": fields}
    if isinstance(value, (tuple, list)):
        return [_take_apart(part, (*path, str(index)), arrays) for index, part in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _put_together(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return tuple(_put_together(part, arrays) for part in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    return _TYPES[node["type"]](
        **{name: _put_together(part, arrays) for name, part in node["fields"].items()}
    )
