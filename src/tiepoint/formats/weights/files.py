"""Weights files: safetensors, with a JSON record of what they are and where they came from."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, check_version, reading, unchecked, writing

VERSION = 1
SHIPPED = Path(__file__).parents[2] / "weights"
SUFFIX = ".safetensors"
STEP = ".step"  # after the name of an 8-bit tensor: what 1 means in each of its rows


@dataclass(frozen=True, eq=False)
class Weights:
    """Named arrays, and their record: architecture, recipe, budget, data and licence."""

    tensors: dict[str, np.ndarray]
    record: dict[str, Any]

    @classmethod
    def rounded(cls, floats: Mapping[str, np.ndarray], record: dict[str, Any]) -> "Weights":
        """The weights with every matrix and convolution kernel in 8 bits, and a step for each output."""
        tensors = {}
        for name, values in floats.items():
            if values.ndim > 1:
                step = np.maximum(np.abs(values).reshape(len(values), -1).max(1) / 127, 1e-20)
                tensors[name + STEP] = step.astype(np.float32)
                values = (values.T / step).T.round().astype(np.int8)
            tensors[name] = values
        return cls(tensors, record)

    def floats(self) -> dict[str, np.ndarray]:
        """The tensors as float32, with their steps applied."""
        for name, values in self.tensors.items():  # broadcasting could multiply a tensor's size
            if name + STEP in self.tensors and self.tensors[name + STEP].shape != values.shape[:1]:
                raise TiepointError(f"{name} does not have one step for each of its rows")
        return {
            name: (values.T * self.tensors.get(name + STEP, 1)).T.astype(np.float32)
            for name, values in self.tensors.items()
            if not name.endswith(STEP)
        }

    def digest(self, extra: object) -> str:
        """Eight digits that tell these tensors, together with some JSON value, from any others."""
        digest = hashlib.sha256(json.dumps(extra).encode())
        for name in sorted(self.tensors):
            digest.update(self.tensors[name].tobytes())
        return digest.hexdigest()[:8]


def read_weights(path: PathLike) -> Weights:
    """The contents of a weights file. The record is empty if another program wrote it."""
    with reading(path, "weights"), safetensors.safe_open(path, "numpy") as file:
        with unchecked():
            record = json.loads((file.metadata() or {}).get("tiepoint", "{}"))
            check_version(record.get("version", VERSION), VERSION)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        for name, values in tensors.items():
            if values.dtype.kind == "c":
                raise TiepointError(f"{name} has complex values")
            if not np.isfinite(values).all():
                raise TiepointError(f"{name} has a NaN or infinite value")
    return Weights(tensors, record)


def write_weights(weights: Weights, path: PathLike) -> None:
    """Saves weights, all at once or not at all."""
    metadata = {"tiepoint": json.dumps(weights.record | {"version": VERSION})}
    tensors = {name: np.asarray(values, order="C") for name, values in weights.tensors.items()}
    with writing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))
