"""The one decorator for GPU kernels, and what their launches share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import ArrayLike, DTypeLike

from tiepoint.core.errors import TiepointError


def kernel(function: Callable[..., Any]) -> Any:
    """`triton.jit`, but one compilation serves every value of an integer, and so every size of image."""
    integers = [name for name, kind in function.__annotations__.items() if kind in (tl.int32, tl.int64)]
    return triton.jit(function, do_not_specialize=integers)


def upload(values: ArrayLike, dtype: DTypeLike, device: torch.device) -> torch.Tensor:
    """A contiguous copy on the device."""
    return torch.from_numpy(np.array(values, dtype, order="C")).to(device)


def padded(values: np.ndarray, *shape: int, fill: float = 0) -> np.ndarray:
    """An array grown to `shape`, since a kernel's blocks have powers of two for sides."""
    return np.pad(
        values, [(0, new - old) for new, old in zip(shape, values.shape, strict=True)], constant_values=fill
    )


def blocks(count: int, size: int) -> int:
    """How many blocks of `size` cover `count`."""
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The first power of two from `count` on."""
    return 1 << (count - 1).bit_length()


@contextlib.contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Sends launches to one card, and reports a full one as an ordinary error."""
    try:
        with torch.cuda.device(device if device.type == "cuda" else -1):
            yield
    except torch.OutOfMemoryError as error:
        raise TiepointError("the GPU has too little free memory for this; try device='cpu'") from error
