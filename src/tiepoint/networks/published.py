"""Other authors' checkpoints, which carry no record, told apart by their last layer."""

from typing import Any

from tiepoint.core.errors import TiepointError
from tiepoint.formats.weights import Weights

_REGION = 5.192  # σ; the radius that AffNet's authors use
_KNOWN = {
    ("descr.0.bias", (128,)): ("tfeat", "descriptor", 12.0),
    ("features.19.bias", (3,)): ("affnet", "shape", _REGION),
    ("features.19.bias", (2,)): ("orinet", "orientation", _REGION),
}


def published_record(weights: Weights) -> dict[str, Any]:
    """The record that such a checkpoint would have."""
    for (key, shape), (name, role, radius) in _KNOWN.items():
        if key in weights.tensors and weights.tensors[key].shape == shape:
            return {
                "recipe": name,
                "role": role,
                "network": {"architecture": name},
                "layout": {"side": 32, "radii": [radius]},
                "ratio": 0.8,
            }
    raise TiepointError("they are neither tiepoint's own nor a published TFeat, AffNet or OriNet")
