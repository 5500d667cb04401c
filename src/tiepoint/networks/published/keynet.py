"""The authors' Key.Net, with the tensor names of their PyTorch release and of kornia."""

from typing import Any

import numpy as np

from tiepoint.formats.weights.files import Weights
from tiepoint.networks.published.converter import Converter, record


def _convert(_config: dict[str, Any], tensors: dict[str, np.ndarray]) -> Weights:
    ours = {f"last.{part}": tensors[f"last_conv.0.{part}"] for part in ("weight", "bias")}
    for layer in range(3):
        conv, norm = (f"feature_extractor.lb_block.conv{layer}.{k}" for k in (0, 1))
        ours[f"convs.{layer}.weight"] = tensors[f"{conv}.weight"]
        ours |= {
            f"norms.{layer}.{part}": tensors[f"{norm}.{part}"] for part in ("weight", "bias", "running_var")
        }
        # A bias before a normalisation only moves the mean.
        ours[f"norms.{layer}.running_mean"] = tensors[f"{norm}.running_mean"] - tensors[f"{conv}.bias"]
    return Weights(ours, record("keynet", "detector"))


CONVERTERS = [
    Converter(title="Key.Net", licence="MIT", marker=("last_conv.0.weight", (1, 24, 5, 5)), convert=_convert)
]
