"""What a converter of other authors' checkpoints must offer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.formats.weights.files import Weights


@dataclass(frozen=True, kw_only=True)
class Converter:
    """Turns one kind of checkpoint into weights with a record. It imports no PyTorch.

    Attributes:
        title: the network, as its authors spell it.
        licence: the terms of the published original, or "" if they are not known.
        convert: takes the checkpoint's config.json (empty without one) and its tensors. See `record`.
        model_type: what config.json calls this kind.
        marker: the name and shape of a tensor that tells this kind from all others where no config.json does.
    """

    title: str
    licence: str
    convert: Callable[[dict[str, Any], dict[str, np.ndarray]], Weights]
    model_type: str = ""
    marker: tuple[str, tuple[int, ...]] | None = None


def record(name: str, role: str, **options: Any) -> dict[str, Any]:
    """What every converted record holds, for the architecture of this name with its options."""
    return {"recipe": name, "role": role, "network": {"architecture": name, **options}, "ratio": 0.9}
