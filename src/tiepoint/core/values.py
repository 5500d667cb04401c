"""What the result types share: checked arrays, immutability and pickling."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tiepoint.core.errors import TiepointError


def checked_array(name: str, value: ArrayLike, shape: tuple[int | None, ...], dtype: DTypeLike) -> np.ndarray:
    """A fresh, contiguous, finite copy of `value`. `None` in `shape` allows any length."""
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value).astype(
                dtype, order="C", casting="same_kind" if np.size(value) else "unsafe"
            )
    except (TypeError, ValueError) as error:
        raise TiepointError(f"{name} must be an array of {np.dtype(dtype).name} numbers") from error
    if array.shape == (0,) and not shape[0]:
        return array.reshape([length or 0 for length in shape])
    if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True)):
        wanted = ", ".join("N" if length is None else str(length) for length in shape)
        raise TiepointError(f"{name} must have shape ({wanted}), not {array.shape}")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise TiepointError(f"{name} has a NaN or infinite value in row {row}")
    return array


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Value:
    """Base of the result types. Their arrays are read-only views, also after pickling."""

    def __post_init__(self) -> None:
        self._set(**{field.name: getattr(self, field.name) for field in dataclasses.fields(self)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def _repr_html_(self) -> str | None:
        """How a notebook shows the result; `None` leaves it to the text."""
        from tiepoint.report.notebook import display

        return display(self)

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
            object.__setattr__(self, name, value)
