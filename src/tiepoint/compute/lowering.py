"""LLVM code for the operations that differ between instruction sets.

Everything else in `vector.py` is target-neutral, and LLVM picks the instructions.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from tiepoint.compute.numba_private import get_or_insert_function
from tiepoint.compute.target import Target

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Calls an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    """The lanes `picks` of two vectors laid end to end."""
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def recast(builder: Any, vector: Any, element: Any) -> Any:
    """The same bits as a vector of another integer type."""
    count = vector.type.count * vector.type.element.width // element.width
    return builder.bitcast(vector, ir.VectorType(element, count))


def dot4(builder: Any, target: Target, total: Any, small: Any, signed: Any) -> Any:
    """`total` plus, in each lane, four bytes in 0..127 times four signed bytes."""
    bits = 32 * target.lanes
    small, signed = recast(builder, small, I8), recast(builder, signed, I8)
    if target.name.endswith("vnni"):
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{bits}", total.type, total, small, signed)
    if target.name == "neon-dot":
        return _neon_dot(builder, total, small, signed)
    if target.name.startswith("avx"):
        # The 16-bit sums of two products would saturate, were `small` to use its eighth bit.
        name = "llvm.x86.avx512.pmaddubs.w.512" if bits == 512 else "llvm.x86.avx2.pmadd.ub.sw"
        pairs = call(builder, name, ir.VectorType(I16, bits // 16), small, signed)
        return dot2(builder, target, total, pairs, ir.Constant(pairs.type, [1] * pairs.type.count))
    return builder.add(total, _add_pairs(builder, _add_pairs(builder, _products(builder, small, signed))))


def dot2(builder: Any, target: Target, total: Any, x: Any, y: Any) -> Any:
    """`total` plus, in each lane, two signed 16-bit numbers times two others."""
    bits = 32 * target.lanes
    x, y = recast(builder, x, I16), recast(builder, y, I16)
    if target.name.startswith("avx"):
        name = "llvm.x86.avx512.pmaddw.d.512" if bits == 512 else "llvm.x86.avx2.pmadd.wd"
        return builder.add(total, call(builder, name, total.type, x, y))
    return builder.add(total, _add_pairs(builder, _products(builder, x, y)))


def _neon_dot(builder: Any, total: Any, x: Any, y: Any) -> Any:
    def half(vector: Any, which: int) -> Any:
        count = vector.type.count // 2
        return shuffle(builder, vector, vector, range(which * count, (which + 1) * count))

    name, result = "llvm.aarch64.neon.sdot.v4i32.v16i8", ir.VectorType(I32, 4)
    low, high = (call(builder, name, result, half(total, k), half(x, k), half(y, k)) for k in (0, 1))
    return shuffle(builder, low, high, range(8))


def _products(builder: Any, x: Any, y: Any) -> Any:
    wide = ir.VectorType(I32, x.type.count)
    return builder.mul(builder.sext(x, wide), builder.sext(y, wide))


def _add_pairs(builder: Any, vector: Any) -> Any:
    even, odd = (shuffle(builder, vector, vector, range(first, vector.type.count, 2)) for first in (0, 1))
    return builder.add(even, odd)
