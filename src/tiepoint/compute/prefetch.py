"""Asking for memory some steps before a kernel needs it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tiepoint.compute.lowering import I8, I32, call


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Starts to fetch the element at `offset`, for writing. Any offset is harmless."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        element = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        address = builder.bitcast(element, I8.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(1), I32(3), I32(1))

    return types.none(array, types.intp), emit
