"""The one way to compile a function.

A kernel is serial, releases the GIL and cannot allocate: its caller passes contiguous arrays for output and
scratch, and spreads the work with `threads.run`. Division by zero gives infinity or NaN, as in NumPy.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, overload

import numba

from tiepoint.compute.cache import KernelCache, identity

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, inner: bool = False, inline: bool = False) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, inner: bool = False, inline: bool = False) -> Any:
    """Compiles a function on its first call, and keeps the machine code on disk.

    Args:
        inner: only other kernels call it, so it needs no Python entry and no cache of its own.
        inline: inner, and always merged into its callers. For small steps of hot loops.
    """
    if function is None:
        return lambda function: kernel(function, inner=inner, inline=inline)  # type: ignore[call-overload]
    hidden = inner or inline
    # Kernels from one factory share a name, and so would share a symbol in the loaded machine code.
    function.__qualname__ = identity(function)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath={"contract", "nsz"},
        forceinline=inline,
        no_cpython_wrapper=hidden,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    if not hidden:
        compiled._cache = KernelCache(function)
        compiled.compile = _without_collections()(compiled.compile)
    return compiled


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them for cycles would add a tenth to its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
