"""A vector type for kernels: `LANES` float32 or int32 numbers, or a mask over them.

Python's arithmetic, bitwise and comparison operators work lane by lane, and a scalar beside a vector is
broadcast to the vector's type. `memory.py` moves vectors to and from arrays.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from tiepoint.compute import lowering
from tiepoint.compute.lowering import I32, I64, call, shuffle
from tiepoint.compute.numba_private import type_operator
from tiepoint.compute.target import TARGET

LANES = TARGET.lanes
Vector: TypeAlias = Any  # for annotations: vectors exist only inside kernels
Emit: TypeAlias = Callable[..., Any]


class VectorType(types.Type):
    """Numba's view of a vector."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


FLOATS, INTS, MASK = VectorType(types.float32), VectorType(types.int32), VectorType(types.boolean)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)
_FUSED = ("contract", "nsz")  # lets a * b + c become one instruction


def broadcast(builder: Any, scalar: Any) -> Any:
    """LLVM code that copies a scalar to every lane."""
    first = builder.insert_element(
        ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined), scalar, I32(0)
    )
    return shuffle(builder, first, first, [0] * LANES)


def _common_type(*kinds: Any) -> VectorType | None:
    """The type of an operation's vectors. Types never mix, and a float never becomes an integer unasked."""
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    allowed = types.Number if FLOATS in vectors else types.Integer
    fits = len(vectors) == 1 and all(isinstance(kind, (VectorType, allowed)) for kind in kinds)
    return vectors.pop() if fits else None


def _operands(context: Any, builder: Any, kinds: Any, values: Any, common: VectorType) -> list[Any]:
    return [
        value if kind == common else broadcast(builder, context.cast(builder, value, kind, common.dtype))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _define(functions: list[Any], floats: Emit | None, ints: Emit | None, result: Any = None) -> None:
    """Teaches Numba an operator, given its LLVM code for float and for integer or mask vectors."""

    def signature_of(kinds: Any) -> Any:
        common = _common_type(*kinds)
        if common is None or (floats if common == FLOATS else ints) is None:
            return None
        return (result or common)(*map(types.unliteral, kinds))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common: Any = _common_type(*signature.args)
        emit: Any = floats if common == FLOATS else ints
        return emit(builder, *_operands(context, builder, signature.args, values, common))

    vector, number = VectorType, types.Number
    for function in functions:
        type_operator(function, signature_of)
        for kinds in [(vector,), (vector, vector), (vector, number), (number, vector)]:
            lower_builtin(function, *kinds)(lower)


def _compare(symbol: str) -> tuple[Emit, Emit]:
    return lambda b, x, y: b.fcmp_ordered(symbol, x, y), lambda b, x, y: b.icmp_signed(symbol, x, y)


def _pick(symbol: str) -> tuple[Emit, Emit]:
    floats, ints = _compare(symbol)
    return lambda b, x, y: b.select(floats(b, x, y), x, y), lambda b, x, y: b.select(ints(b, x, y), x, y)


def vmax(x: Vector, y: Vector) -> Vector:
    """The larger of two, in each lane; `y` where `x` is NaN."""
    raise NotImplementedError("only inside a kernel")


def vmin(x: Vector, y: Vector) -> Vector:
    """The smaller of two, in each lane; `y` where `x` is NaN."""
    raise NotImplementedError("only inside a kernel")


_Code = ir.IRBuilder
_define([operator.add, operator.iadd], lambda b, x, y: b.fadd(x, y, flags=_FUSED), _Code.add)
_define([operator.sub, operator.isub], lambda b, x, y: b.fsub(x, y, flags=_FUSED), _Code.sub)
_define([operator.mul, operator.imul], lambda b, x, y: b.fmul(x, y, flags=_FUSED), _Code.mul)
_define([operator.truediv, operator.itruediv], _Code.fdiv, None)
_define([operator.and_, operator.iand], None, _Code.and_)
_define([operator.or_, operator.ior], None, _Code.or_)
_define([operator.xor, operator.ixor], None, _Code.xor)
_define([operator.lshift], None, _Code.shl)
_define([operator.rshift], None, _Code.ashr)
_define([operator.neg], _Code.fneg, _Code.neg)
_define([operator.invert], None, _Code.not_)
_define([abs], lambda b, x: call(b, f"llvm.fabs.v{LANES}f32", _FLOATS, x), None)
_define([vmax], *_pick(">"))
_define([vmin], *_pick("<"))
for _name, _symbol in {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}.items():
    _define([getattr(operator, _name)], *_compare(_symbol), MASK)


def _unary(source: Any, result: Any, emit: Emit) -> Emit:
    return intrinsic(lambda _typing, x: (result(source), lambda _c, builder, _s, args: emit(builder, *args)))


def _reduction(floats: Emit, ints: Emit) -> Emit:
    """Folds a vector in halves, so that the order of a float sum is fixed."""

    def emit(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector,), combine = args, floats if signature.args[0] == FLOATS else ints
        while (half := vector.type.count // 2) > 0:
            halves = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, I32(0))

    return intrinsic(lambda _typing, x: (x.dtype(x), emit))


vsqrt = _unary(FLOATS, FLOATS, lambda b, x: call(b, f"llvm.sqrt.v{LANES}f32", _FLOATS, x))
to_float = _unary(INTS, FLOATS, lambda b, x: b.sitofp(x, _FLOATS))
# Truncates. Clamp first: NaN and values outside int32 have no defined result.
to_int = _unary(FLOATS, INTS, lambda b, x: b.fptosi(x, _INTS))
as_floats = _unary(INTS, FLOATS, lambda b, x: b.bitcast(x, _FLOATS))
as_ints = _unary(FLOATS, INTS, lambda b, x: b.bitcast(x, _INTS))
count_ones = _unary(INTS, INTS, lambda b, x: call(b, f"llvm.ctpop.v{LANES}i32", _INTS, x))
# A mask as an integer, with lane 0 in the lowest bit.
bits = _unary(MASK, types.int64, lambda b, x: b.zext(b.bitcast(x, ir.IntType(LANES)), I64))
count_bits = _unary(types.int64, types.int64, lambda b, x: b.ctpop(x))
lowest_bit = _unary(types.int64, types.int64, lambda b, x: b.cttz(x, ir.IntType(1)(0)))
sum_lanes = _reduction(_Code.fadd, _Code.add)
max_lanes = _reduction(*_pick(">"))
min_lanes = _reduction(*_pick("<"))


@intrinsic
def splat(_typing: Any, x: Any) -> Any:
    """A scalar in every lane: float32 for a float, else int32."""
    kind = FLOATS if isinstance(x, types.Float) else INTS
    return kind(x), lambda context, builder, _s, args: _operands(context, builder, [x], args, kind)[0]


@intrinsic
def lane_numbers(_typing: Any) -> Any:
    """0, 1, 2 and so on."""
    return INTS(), lambda *_: ir.Constant(_INTS, list(range(LANES)))


@intrinsic
def select(_typing: Any, mask: Any, x: Any, y: Any) -> Any:
    """`x` where the mask is set, else `y`. One of them may be a scalar."""
    common: Any = _common_type(x, y)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, [x, y], args[1:], common))

    return common(MASK, x, y), emit


@intrinsic
def even_lanes(_typing: Any, x: Any, y: Any) -> Any:
    """Every second lane of `x`, then of `y`."""
    return x(x, x), lambda _c, builder, _s, args: shuffle(builder, args[0], args[1], range(0, 2 * LANES, 2))


@intrinsic
def dot4(_typing: Any, total: Any, small: Any, signed: Any) -> Any:
    """`total` plus, in each lane, four bytes in 0..127 times four signed bytes. Exact on every target."""
    return INTS(INTS, INTS, INTS), lambda _c, builder, _s, args: lowering.dot4(builder, TARGET, *args)


@intrinsic
def dot2(_typing: Any, total: Any, x: Any, y: Any) -> Any:
    """`total` plus, in each lane, two signed 16-bit numbers times two others."""
    return INTS(INTS, INTS, INTS), lambda _c, builder, _s, args: lowering.dot2(builder, TARGET, *args)


@intrinsic(prefer_literal=True)
def slide(_typing: Any, before: Any, x: Any, count: Any) -> Any:
    """The last `count` lanes of `before`, then the first lanes of `x`. `count` is a constant.

    It takes neighbours from registers, where an unaligned load would straddle two cache lines.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    picks = range(LANES - count.literal_value, 2 * LANES - count.literal_value)
    return x(x, x, count), lambda _c, builder, _s, args: shuffle(builder, args[0], args[1], picks)
