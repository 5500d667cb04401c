"""Camera intrinsics from a few numbers or from a file."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.core.camera import Camera
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, reading

_JSON_KEYS = {"K", "distortion"}
_LENS_KEY = re.compile(r"dist|coef|^(d|[kps]\d)$", re.IGNORECASE)


def parse_camera(text: str, image_name: str = "") -> Camera:
    """A camera from "fx,fy,cx,cy" followed by any distortion coefficients, or from the file of that name."""
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        return read_camera(text, image_name)
    if len(numbers) < 4:
        raise TiepointError(f"a camera is fx,fy,cx,cy or a file, not {text!r}")
    fx, fy, cx, cy, *distortion = numbers
    return Camera(
        np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(distortion) if distortion else None
    )


def read_camera(path: PathLike, image_name: str = "") -> Camera:
    """A 3×3 matrix as text, or JSON with "K" and any "distortion", at the top or under an image's name."""
    with reading(path, "camera") as file:
        try:
            text = file.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise TiepointError("it is not UTF-8 text") from None
        if text.lstrip().startswith("{"):
            return _from_json(json.loads(text), Path(image_name).name)
        words = re.findall(r"[^\s,;\[\]\"]+", re.sub(r"#.*", "", text))
        try:
            return Camera(np.array(words, np.float64).reshape(3, 3))
        except ValueError:
            raise TiepointError(
                "it must hold just the nine numbers of a 3×3 matrix, with decimal points"
            ) from None


def _from_json(entry: Any, name: str) -> Camera:
    entry = entry.get(name, entry)
    if not isinstance(entry, dict) or "K" not in entry:
        raise TiepointError(f'it has no "K", at the top or under "{name}"')
    # Other keys are welcome, but a lens that goes unnoticed would give a wrong pose.
    if stray := [key for key in entry.keys() - _JSON_KEYS if _LENS_KEY.search(key)]:
        raise TiepointError(f'lens coefficients belong in one list named "distortion", not in "{min(stray)}"')
    return Camera(entry["K"], entry.get("distortion"))
