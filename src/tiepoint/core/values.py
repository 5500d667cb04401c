"""What the result types share: checked arrays, immutability and pickling."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tiepoint.core.errors import TiepointError, check_limit

MOST_ROWS = 50_000_000


def checked_array(
    name: str, value: ArrayLike, shape: tuple[int | None, ...], dtype: DTypeLike, most: int = MOST_ROWS
) -> np.ndarray:
    """A fresh, contiguous, finite copy of `value`, of at `most` rows. `None` in `shape` allows any length."""
    try:
        array = np.asarray(value)
        if array.size and array.dtype != dtype and not np.can_cast(array.dtype, dtype, "same_kind"):
            raise TypeError(array.dtype)
    except (TypeError, ValueError) as error:
        raise TiepointError(f"{name} must be an array of {np.dtype(dtype).name} numbers") from error
    if array.shape == (0,) and not shape[0]:
        return np.empty([length or 0 for length in shape], dtype)
    if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True)):
        wanted = ", ".join("N" if length is None else str(length) for length in shape)
        raise TiepointError(f"{name} must have shape ({wanted}), not {array.shape}")
    check_limit(len(array), most, f"rows of {name}")
    with np.errstate(over="ignore"):
        array = array.astype(dtype, order="C")
    if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise TiepointError(f"{name} has a NaN or infinite value in row {row}")
    return array


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Value:
    """Base of the result types. Their arrays are read-only views, also after pickling."""

    def __post_init__(self) -> None:
        self._set(**{name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def _repr_html_(self) -> str | None:
        """How a notebook shows the result; `None` leaves it to the text."""
        from tiepoint.results.showing import figure_of

        return figure_of(self)

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value = value.view()
                value.setflags(write=False)
            object.__setattr__(self, name, value)
