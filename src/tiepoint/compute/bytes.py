"""Vector operations on the four bytes of each lane."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from tiepoint.compute import lowering
from tiepoint.compute.lowering import I8, I16, I32, call, recast
from tiepoint.compute.target import TARGET
from tiepoint.compute.vector import INTS, LANES


@intrinsic
def add_bytes(_typing: Any, x: Any, y: Any) -> Any:
    """Each byte of `x` plus that of `y`, wrapping, with no carry between bytes."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return recast(builder, builder.add(*(recast(builder, arg, I8) for arg in args)), I32)

    return INTS(INTS, INTS), emit


@intrinsic
def count_ones_in_bytes(_typing: Any, x: Any) -> Any:
    """The number of set bits in each byte."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        x = recast(builder, args[0], I8)
        return recast(builder, call(builder, f"llvm.ctpop.v{4 * LANES}i8", x.type, x), I32)

    return INTS(INTS), emit


@intrinsic
def dot8(_typing: Any, total: Any, x: Any, positive: Any, y: Any, negative: Any) -> Any:
    """`total` plus two `dot4` products: of `x` with bytes in 0..127, and of `y` with bytes in -128..0.

    Their opposite signs let x86 without VNNI add them while still in 16 bits.
    """

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        total, operands = args[0], (args[1:3], args[3:])
        if TARGET.name not in ("avx2", "avx512"):
            return lowering.dot4(
                builder, TARGET, lowering.dot4(builder, TARGET, total, *operands[0]), *operands[1]
            )
        name = "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"
        shorts = ir.VectorType(I16, 2 * LANES)
        halves = [call(builder, name, shorts, *(recast(builder, v, I8) for v in pair)) for pair in operands]
        return lowering.dot2(
            builder, TARGET, total, builder.add(*halves), ir.Constant(shorts, [1] * shorts.count)
        )

    return INTS(INTS, INTS, INTS, INTS, INTS), emit
