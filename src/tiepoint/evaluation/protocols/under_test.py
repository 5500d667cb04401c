"""What is to be compared: a source of features, a matcher and filters, under a label."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiepoint.core.errors import TiepointError
from tiepoint.evaluation.protocols.own_features import SLOT
from tiepoint.formats.checkpoints import is_weights_file
from tiepoint.pipeline import catalogue, roles
from tiepoint.pipeline.method import resolve, resolve_method

_ROLES = {"matcher": (catalogue.MATCHERS, roles.Matcher), "filter": (catalogue.FILTERS, roles.Filter)}


@dataclass(frozen=True, eq=False)
class MethodUnderTest:
    """One row of the comparison.

    Attributes:
        source: a method as `extract` takes it, the `Path` of features, a function, or `None` for the default.
        matcher: the one that it names, or `None`.
    """

    label: str
    source: Any
    matcher: Any
    filters: list[Any]

    @property
    def stored(self) -> bool:
        """Whether its features come from files."""
        return isinstance(self.source, Path) and not _is_network(self.source)

    @property
    def is_function(self) -> bool:
        """Whether a function of the user's makes its features."""
        return callable(self.source) and not isinstance(self.source, (roles.Detector, roles.Descriptor))


def entrants(methods: Any) -> list[MethodUnderTest]:
    """From one method, a sequence of them, or a mapping from label to method."""
    if isinstance(methods, Mapping):
        found = [_entrant(method, str(label)) for label, method in methods.items()]
    else:
        several = isinstance(methods, Iterable) and not isinstance(methods, str)
        found = [_entrant(method, None) for method in (methods if several else [methods])]
    if not found:
        raise TiepointError("there is no method to evaluate")
    labels = [entrant.label for entrant in found]
    if twice := next((label for label in labels if labels.count(label) > 1), None):
        raise TiepointError(f"two methods are called {twice!r}; tell them apart by a mapping from labels")
    return found


def _entrant(method: Any, label: str | None) -> MethodUnderTest:
    written = isinstance(method, str)
    parts = method.split("+") if written else list(method) if isinstance(method, Sequence) else [method]
    label = "+".join(map(_name, parts)) if label is None else label
    filters: list[Any] = []
    while parts and _plays("filter", parts[-1]):
        filters.insert(0, _bare(parts.pop()))
    matcher = _bare(parts.pop()) if parts and _plays("matcher", parts[-1]) else None
    if written and parts:
        parts = ["+".join(parts)]
    source = None if not parts else parts[0] if len(parts) == 1 else tuple(parts)
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        source = Path(source)
    return MethodUnderTest(label, source, matcher, filters)


def _plays(role: str, part: Any) -> bool:
    names, protocol = _ROLES[role]
    if not isinstance(part, (str, os.PathLike)):
        return isinstance(part, protocol)
    try:
        return _bare(part) in names or bool(_is_network(_bare(part)) and resolve(role, _bare(part)))
    except TiepointError:
        return False


def _is_path(text: str) -> bool:
    """Names come first, so that a stray folder called "sift" changes nothing."""
    if any(_is_network(piece.strip()) for piece in (text, *text.split("+"))):
        return False
    if any(mark in text for mark in (SLOT, "/", os.sep, ".")):
        return True
    try:
        resolve_method(text)
    except TiepointError:
        return bool(text) and Path(text).exists()
    return False


def _is_network(path: str | os.PathLike[str]) -> bool:
    """Elsewhere any path means weights. Here it may mean features, so it must look like weights."""
    if Path(path).is_dir():
        return is_weights_file(path) and any(Path(path).glob("*.safetensors"))
    return is_weights_file(os.fspath(path).replace("/", "").replace(os.sep, ""))


def _bare(part: Any) -> Any:
    return part.strip() if isinstance(part, str) else part


def _name(part: Any) -> str:
    if isinstance(part, (str, os.PathLike)):
        return os.fspath(part)
    return str(getattr(part, "name", None) or getattr(part, "__name__", type(part).__name__))
