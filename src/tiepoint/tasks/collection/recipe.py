"""The options of a run, and the keys that tell work done under them from any other."""

import sys
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from tiepoint import __version__
from tiepoint.core.errors import TiepointError, check_count
from tiepoint.formats.store_file import digest
from tiepoint.networks.runtime.fitted import Fitted
from tiepoint.networks.runtime.trained import Trained
from tiepoint.pipeline.extract import SPREAD
from tiepoint.pipeline.method import Method, MethodLike, resolve, resolve_method
from tiepoint.pipeline.pairing import Pairing

# Raise this whenever the same options come to give other results. A release does so too.
PIPELINE = 1


@dataclass(frozen=True)
class Recipe:
    """What every job needs to know. It travels to the workers.

    Attributes:
        key: stands for the extraction: every parameter, the weights' contents, and the code's version.
    """

    parts: tuple[Any, ...]
    max_features: int
    seed: int
    device: str
    key: str

    @classmethod
    def checked(cls, method: MethodLike, max_features: int, seed: int, device: str) -> "Recipe":
        """From the options as a caller writes them."""
        check_count("max_features", max_features)
        check_count("seed", seed, 0)
        # Resolving again pairs a lone descriptor with its detector, so the key is that of the full name.
        parts = resolve_method(resolve_method(method).parts).parts
        return cls(parts, int(max_features), int(seed), device, _key(parts, int(max_features)))

    @property
    def method(self) -> Method:
        """The detector, refiners and descriptor."""
        return resolve_method(self.parts)

    def pairing(self, effort: str = "fast") -> Pairing:
        """How two images are matched."""
        return Pairing.checked(effort=effort, seed=self.seed)

    def pairing_key(self, effort: str) -> str:
        """Stands for `pairing`, and for the weights that its further attempts use."""
        further = [] if effort == "fast" else [resolve("descriptor", "tienet-large")]
        return digest(*_described([self.pairing(effort), *further]))

    def check_here(self) -> None:
        """Refuses a worker whose results would not be those that the key stands for."""
        if _key(self.parts, self.max_features) != self.key:
            raise TiepointError("a worker has another version of tiepoint, or other weights, than this run")


def _key(parts: tuple[Any, ...], max_features: int) -> str:
    return digest(__version__, PIPELINE, _described(parts), max_features, SPREAD)


def _described(value: Any) -> Any:
    """An options object as JSON."""
    if isinstance(value, (tuple, list)):
        return [_described(part) for part in value]
    if isinstance(value, np.ndarray):
        return digest(value)
    if not is_dataclass(value):
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # all of any array within
            return [type(value).__name__, repr(getattr(value, "__dict__", value))]
    options = {
        field.name: _described(getattr(value, field.name))
        for field in fields(value)
        # An option that a method gains must not make stored work look stale while it is left alone.
        if field.metadata.get("keyed") != "if changed" or getattr(value, field.name) != field.default
    }
    if isinstance(value, Fitted):
        options["weights"] = value.fitted.digest(value.recipe)
    if isinstance(value, Trained):
        options["weights"] = value.model.weights.digest(value.model.weights.record)
    return [type(value).__name__, options]
