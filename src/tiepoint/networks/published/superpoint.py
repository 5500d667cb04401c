"""SuperPoint as the `transformers` library saves it."""

from typing import Any

import numpy as np

from tiepoint.formats.weights.files import Weights
from tiepoint.networks.published.converter import Converter, record

# Our name for each convolution, and theirs.
_LAYERS = {
    **{f"encoder.{k}.0.0": f"encoder.conv_blocks.{k}.conv_a" for k in range(4)},
    **{f"encoder.{k}.1": f"encoder.conv_blocks.{k}.conv_b" for k in range(4)},
    "detector.0.0": "keypoint_decoder.conv_score_a",
    "detector.1": "keypoint_decoder.conv_score_b",
    "descriptor.0.0": "descriptor_decoder.conv_descriptor_a",
    "descriptor.1": "descriptor_decoder.conv_descriptor_b",
}


def _convert(config: dict[str, Any], tensors: dict[str, np.ndarray]) -> Weights:
    ours = {
        f"{name}.{part}": tensors[f"{theirs}.{part}"]
        for name, theirs in _LAYERS.items()
        for part in ("weight", "bias")
    }
    widths = [len(ours[f"encoder.{k}.1.bias"]) for k in range(4)]
    head, outputs = len(ours["detector.0.0.bias"]), len(ours["descriptor.1.bias"])
    described = record("superpoint", "features", widths=widths, head=head, outputs=outputs)
    return Weights(ours, described | {"published": True})


CONVERTERS = [
    Converter(
        title="SuperPoint",
        model_type="superpoint",
        licence="Magic Leap's, for non-commercial research only",
        convert=_convert,
        marker=("keypoint_decoder.conv_score_b.bias", (65,)),
    )
]
