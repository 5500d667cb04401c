"""TFeat, AffNet and OriNet, told apart by their last layer. Our networks use the same tensor names."""

from tiepoint.formats.weights.files import Weights
from tiepoint.networks.published.converter import Converter

_REGION = 5.192  # σ; the radius that AffNet's authors use


def _converter(title: str, role: str, radius: float, last: str, outputs: int) -> Converter:
    record = {
        "recipe": title.lower(),
        "role": role,
        "network": {"architecture": title.lower()},
        "layout": {"side": 32, "radii": [radius]},
        "ratio": 0.8,
    }
    return Converter(
        title=title,
        licence="MIT",
        marker=(last, (outputs,)),
        convert=lambda _, tensors: Weights(tensors, record),
    )


CONVERTERS = [
    _converter("TFeat", "descriptor", 12.0, "descr.0.bias", 128),
    _converter("AffNet", "shape", _REGION, "features.19.bias", 3),
    _converter("OriNet", "orientation", _REGION, "features.19.bias", 2),
]
