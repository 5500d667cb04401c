"""A photographed plane, seen straight on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError, check_count
from tiepoint.core.geometry import Geometry
from tiepoint.core.values import Value
from tiepoint.formats.access import PathLike
from tiepoint.formats.image.source import ImageSource
from tiepoint.geometry.transform import Transform
from tiepoint.imaging.grey_reader import GreyReader
from tiepoint.pipeline.options import MatchOptions
from tiepoint.tasks.align.applying import make_transform, transformed, write_or_return
from tiepoint.tasks.align.registration import Side, register
from tiepoint.tasks.rectify.rectangle import natural_size, unit_square_to


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rectified(Value):
    """A plane as a camera straight in front of it would show it. True when it was found.

    Attributes:
        image, mask: in the photograph's type and channels, and where it holds data, as for an `Alignment`.
        transform: `align` applies it to other photographs from the same place.
        geometry: from the photograph to the template, if there was one.
        reason: why nothing was found, or "".
    """

    image: np.ndarray | None = None
    mask: np.ndarray | None = None
    transform: Transform | None = None
    geometry: Geometry | None = None
    reason: str = ""

    @property
    def matrix(self) -> np.ndarray | None:
        """3×3, from the photograph to `image`."""
        return None if self.transform is None else self.transform.matrices[0]

    def __bool__(self) -> bool:
        return self.transform is not None

    def __repr__(self) -> str:
        if self.transform is None:
            return f"Rectified(none: {self.reason})"
        return "Rectified({} × {})".format(*self.transform.size)


def from_template(
    sides: Sequence[ImageSource],
    masks: Sequence[Any],
    options: MatchOptions,
    size: Any,
    interpolation: str,
    output: PathLike | None,
) -> Rectified:
    """The part of an image that a template shows, on the template's grid or at another size."""
    source, model = sides
    wanted, (a, b) = _size(size, model.size), map(Side, map(GreyReader.of, sides), masks)
    if not (found := register(a, b, "auto", options)):
        return Rectified(geometry=found, reason=found.reason)
    assert found.matrix is not None
    transform = make_transform(model, source, [found.matrix])
    if wanted != model.size:
        matrix = _from_unit_square(wanted) @ np.linalg.inv(_from_unit_square(model.size)) @ found.matrix
        transform = Transform(matrices=matrix[None], moving_size=source.size, size=wanted)
    image, mask = write_or_return(transformed(source, transform, interpolation), output)
    return Rectified(image=image, mask=mask, transform=transform, geometry=found)


def from_corners(
    source: ImageSource, corners: Any, size: Any, interpolation: str, output: PathLike | None
) -> Rectified:
    """The rectangle with these corners, in its true proportions or at a given size."""
    square = unit_square_to(corners)
    wanted = _size(size, natural_size(square, source.size, source.header.focal))
    matrix = _from_unit_square(wanted) @ np.linalg.inv(square)
    transform = Transform(matrices=matrix[None], moving_size=source.size, size=wanted)
    image, mask = write_or_return(transformed(source, transform, interpolation), output)
    return Rectified(image=image, mask=mask, transform=transform)


def _size(size: Any, natural: tuple[float, float]) -> tuple[int, int]:
    """Width and height from both, from a width alone, or from nothing."""
    if np.shape(size) not in ((), (2,)):
        raise TiepointError(f"size must be a width, or (width, height), not {size!r}")
    for length in () if size is None else np.atleast_1d(size).tolist():
        check_count("size", length)
    width, height = size if np.ndim(size) else np.multiply(natural, size / natural[0] if size else 1)
    return max(round(width), 1), max(round(height), 1)


def _from_unit_square(size: tuple[int, int]) -> np.ndarray:
    """To the outer edges of an image's pixels."""
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])
