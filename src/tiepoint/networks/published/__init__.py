"""Other authors' checkpoints, which carry no record. One converter a file."""

import functools
import logging
from typing import Any

from tiepoint.catalogue.entries import NETWORKS
from tiepoint.catalogue.entry import imported
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import quoted
from tiepoint.formats.weights.checkpoints import Checkpoint
from tiepoint.formats.weights.files import Weights
from tiepoint.networks.published.converter import Converter


def converters() -> list[Converter]:
    """Every converter that the catalogue names."""
    modules = dict.fromkeys(
        entry.learned.converters for entry in NETWORKS.values() if entry.learned.converters
    )
    return [converter for module in modules for converter in imported(f"{__name__}.{module}:CONVERTERS")]


def adopt(checkpoint: Checkpoint, weights: Weights) -> Weights:
    """A checkpoint's weights with a record. Unless they are a file of ours, their licence is stated first."""
    if weights.record:
        if checkpoint.packaged:
            _state(checkpoint.name, _terms(checkpoint.licence(), "its record", weights.record.get("licence")))
        return weights
    config = checkpoint.config()
    converter = _converter(config, weights)
    licence = _terms(checkpoint.licence(), f"the published {converter.title}", converter.licence)
    _state(checkpoint.name, licence)
    converted = converter.convert(config, weights.tensors)
    return Weights(converted.tensors, converted.record | {"licence": licence})


def _converter(config: dict[str, Any], weights: Weights) -> Converter:
    shapes = {(name, tensor.shape) for name, tensor in weights.tensors.items()}
    kind = config.get("model_type")
    for converter in converters():
        if converter.model_type == kind if kind else converter.marker in shapes:
            return converter
    *titles, last = (converter.title for converter in converters())
    hint = (
        f"its config.json names a {kind!r}" if kind else "if they came with a config.json, give their folder"
    )
    raise TiepointError(
        f"they are neither tiepoint's own nor a published {', '.join(titles)} or {last}; {hint}"
    )


def _terms(card: str, source: str, known: str | None) -> str:
    """The card's licence and the original's, since a card can call a copy free whose original is not."""
    claims = [f"{terms} ({by})" for terms, by in ((card, "its model card"), (known, source)) if terms]
    return "; ".join(claims) or "unknown"


@functools.cache
def _state(name: str, licence: str) -> None:
    logging.getLogger("tiepoint").warning("tiepoint: the licence of %s: %s", quoted(name), licence)
