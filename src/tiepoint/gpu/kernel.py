"""The one decorator for GPU kernels, and what their launches share."""

import functools
import logging
import traceback
from collections.abc import Callable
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


def _on_compilation(*, src: Any, cache_hit: bool, **_: Any) -> None:
    """Triton calls this for every kernel of the process that it has compiled or read from disk."""
    if not cache_hit and getattr(src, "fn", src).__module__.startswith("tiepoint."):
        _announce_compiling()


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("tiepoint").warning("tiepoint: compiling for this GPU; later runs start at once")


if triton.knobs.compilation.listener is None:  # there is room for one, and the program's own comes first
    triton.knobs.compilation.listener = _on_compilation


def upload(values: ArrayLike, dtype: DTypeLike, device: torch.device) -> torch.Tensor:
    """A contiguous copy on the device."""
    return torch.from_numpy(np.array(values, dtype, order="C")).to(device)


def padded(values: np.ndarray, *shape: int, fill: float = 0) -> np.ndarray:
    """An array grown to `shape`, since a kernel's blocks have powers of two for sides."""
    return np.pad(
        values, [(0, new - old) for new, old in zip(shape, values.shape, strict=True)], constant_values=fill
    )


def blocks(count: int, size: int) -> int:
    """The number of blocks of `size` that cover `count`."""
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The first power of two from `count` on."""
    return 1 << (count - 1).bit_length()


class WorkingOn(torch.cuda.device):
    """A context that sends launches to one card, and reports a full one as an ordinary error."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device if device.type == "cuda" else -1)

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        super().__exit__(kind, error, trace)
        if isinstance(error, torch.OutOfMemoryError):
            traceback.clear_frames(trace)  # or the error would keep the failed attempt's tensors alive
            raise TiepointError("the GPU has too little free memory for this; try device='cpu'") from error
