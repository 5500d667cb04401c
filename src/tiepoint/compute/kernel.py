"""The one way to compile a function.

A kernel is serial, releases the GIL and cannot allocate: its caller passes contiguous arrays for output and
scratch, and spreads the work with `threads.run`. Division by zero gives infinity or NaN, as in NumPy.
"""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from tiepoint.compute.cache import KernelCache, identity
from tiepoint.compute.numba_private import dispatcher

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
    # Kernels from one factory share a name, and so would share a symbol in the loaded machine code.
    function.__qualname__ = identity(function)
    cache = None if inner or inline else KernelCache(function)
    return dispatcher(
        function, cache, nogil=True, error_model="numpy", fastmath={"contract", "nsz"}, forceinline=inline
    )
