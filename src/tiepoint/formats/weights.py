"""Weights files: safetensors, with a JSON record of what they are and where they came from."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from tiepoint.core.errors import TiepointError
from tiepoint.core.files import replacing

VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True, eq=False)
class Weights:
    """Named arrays, and their record: architecture, recipe, budget, data and licence."""

    tensors: dict[str, np.ndarray]
    record: dict[str, Any]


def read_weights(path: Path) -> Weights:
    """The contents of a weights file."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            record = json.loads((file.metadata() or {}).get("tiepoint", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise TiepointError(f"cannot read the weights {path}: {error}") from error
    if record.get("version", VERSION) > VERSION:
        raise TiepointError(f"{path} has format version {record['version']}; it needs a newer tiepoint")
    return Weights(tensors, record)


def write_weights(weights: Weights, path: Path) -> None:
    """Saves weights, all at once or not at all."""
    metadata = {"tiepoint": json.dumps(weights.record | {"version": VERSION})}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(weights.tensors, metadata))
