"""What hand-made descriptors learn from photographs: projections, test patterns and tuned parameters.

They are kept as weights files, but drive no network and need no PyTorch.
"""

import functools
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tiepoint.catalogue.entries import weights_name
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, quoted, reading
from tiepoint.formats.weights.files import SHIPPED, SUFFIX, Weights, read_weights
from tiepoint.roles import Descriptor

ROLE = "fitted"
FOLDER = SHIPPED / "fitted"


def read_fitted(path: PathLike) -> Weights:
    """A weights file, read again only when it has changed."""
    if not isinstance(path, (str, os.PathLike)):
        raise TiepointError(f"weights must be a path, not {type(path).__name__}")
    with reading(path, "weights"):
        status = Path(path).stat()
    return _read(Path(path), status.st_ino, status.st_mtime_ns, status.st_size)


def recipe_of(path: PathLike) -> str:
    """The descriptor that a file was fitted for, or "" for any other file."""
    try:
        record = read_fitted(path).record
    except TiepointError:
        return ""
    return str(record.get("recipe", "")) if record.get("role") == ROLE else ""


@functools.lru_cache(8)
def _read(path: Path, *version: int) -> Weights:
    return read_weights(path)


@dataclass(frozen=True, kw_only=True)
class Fitted(Descriptor):
    """Base of the descriptors that a fitted recipe drives. A bad file is refused when one is made.

    Attributes:
        recipe: the name of the descriptor and of its recipe.
        shapes: the arrays that the file must hold.
        weights: what `tiepoint train` wrote for this descriptor, or `None` for the file that ships.
    """

    recipe: ClassVar[str]
    shapes: ClassVar[dict[str, tuple[int, ...]]]
    weights: PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            self.fitted  # noqa: B018 - reading it checks it

    @functools.cached_property
    def fitted(self) -> Weights:
        """The file, as it was when first used."""
        path = FOLDER / f"{self.recipe}{SUFFIX}" if self.weights is None else self.weights
        weights = read_fitted(path)
        if (weights.record.get("role"), weights.record.get("recipe")) != (ROLE, self.recipe):
            raise TiepointError(f"{quoted(path)} was not written by 'tiepoint train {self.recipe}'")
        for name, shape in self.shapes.items():
            if name not in weights.tensors or weights.tensors[name].shape != shape:
                raise TiepointError(f"cannot use weights {quoted(path)}: they need {name!r} of shape {shape}")
        try:
            self.check(weights.tensors)
        except TiepointError as error:
            raise TiepointError(f"cannot use weights {quoted(path)}: {error}") from error
        return weights

    def check(self, tensors: dict[str, np.ndarray]) -> None:
        """Refuses values that the descriptor cannot use. Shapes and finiteness are checked already."""

    @property
    def name(self) -> str:
        """The name of the weights, and any options that are not the default."""
        return self._with_options(weights_name(self.recipe, self.fitted.digest(self.recipe)))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
