"""The vertical half of a separable filter, for a window at another place in each lane."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tiepoint.compute.lowering import I32, I64, call, shuffle
from tiepoint.compute.memory import pointer_to
from tiepoint.compute.numba_private import alloca_once_value, for_range, unpack_tuple
from tiepoint.compute.vector import LANES

NARROW = 8  # columns; also the lanes that go down their rows together, with their addresses in registers


@intrinsic(prefer_literal=True)
def sum_columns(_typing: Any, count: Any, window: Any, weighing: Any, target: Any) -> Any:
    """Stores a vector for each of `count` float columns, with the weighted sum down that column in each lane.

    A window's row is one load, and only the sums are transposed into lanes.

    Args:
        count: the constant `NARROW` or `LANES`.
        window: (array, base, offsets, stride). A lane's first row starts at `base + offsets[lane]`.
        weighing: (weights, first, rows): a vector of weights for each of one row or more, from `first` on.
        target: (array, offset).
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    width = count.literal_value

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        array, base, offsets, stride = unpack_tuple(builder, args[1])
        weights, first, rows = unpack_tuple(builder, args[2])
        sums, at = unpack_tuple(builder, args[3])

        def read(kind: Any, value: Any, offset: Any, length: int) -> Any:
            return builder.load(pointer_to(context, builder, kind, value, offset, length), align=1)

        def down(lanes: range) -> list[Any]:
            # Atomic, so that LLVM loads each offset, which is cheaper than picking it from its vector.
            slots = [pointer_to(context, builder, window[2], offsets, I64(lane), 1) for lane in lanes]
            slots = [builder.bitcast(slot, I32.as_pointer()) for slot in slots]
            starts = [builder.zext(builder.load_atomic(slot, "monotonic", 4), I64) for slot in slots]
            zero = ir.VectorType(ir.FloatType(), width)([0] * width)
            totals = [alloca_once_value(builder, zero) for _ in lanes]
            with for_range(builder, rows) as loop:
                row = builder.add(base, builder.mul(loop.index, stride))
                slot = builder.add(first, builder.mul(loop.index, I64(LANES)))
                for lane, start, total in zip(lanes, starts, totals, strict=True):
                    run = read(window[0], array, builder.add(row, start), width)
                    weight = read(weighing[0], weights, builder.add(slot, I64(lane)), 1)
                    terms = run, shuffle(builder, weight, weight, [0] * width), builder.load(total)
                    builder.store(call(builder, f"llvm.fmuladd.v{width}f32", zero.type, *terms), total)
                latch = builder.block
            _keep_rolled(builder, latch.terminator)
            return [builder.load(total) for total in totals]

        runs = [run for lane in range(0, LANES, NARROW) for run in down(range(lane, lane + NARROW))]
        for start in range(0, width, NARROW):
            picks = [start + k % NARROW + k // NARROW * width for k in range(LANES)]
            squares = [shuffle(builder, runs[k], runs[k - NARROW], picks) for k in range(NARROW)]
            for column, value in enumerate(_transposed(builder, squares), start):
                offset = builder.add(at, I64(column * LANES))
                builder.store(value, pointer_to(context, builder, target[0], sums, offset, LANES), align=1)

    return types.none(count, window, weighing, target), emit


def _keep_rolled(builder: Any, latch: Any) -> None:
    """Unrolled, a loop of four or five turns spends most of its time on the set-up and the remainder."""
    module = builder.module
    option = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, option)  # LLVM wants a loop's node to name itself
    latch.set_metadata("llvm.loop", loop)


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Eight vectors, with each 8 × 8 square transposed. Only the last round leaves its 128 bits."""

    def mixed(x: Any, y: Any, group: int, pattern: list[int]) -> Any:
        """In each group of lanes, `pattern` counts through those of `x`, and on through those of `y`."""
        picks = [start + k % group + k // group * LANES for start in range(0, LANES, group) for k in pattern]
        return shuffle(builder, x, y, picks)

    def quads(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
        pairs = [(mixed(a, b, 4, half), mixed(c, d, 4, half)) for half in ([0, 4, 1, 5], [2, 6, 3, 7])]
        return [mixed(*pair, 4, half) for pair in pairs for half in ([0, 1, 4, 5], [2, 3, 6, 7])]

    both = list(zip(quads(*rows[:4]), quads(*rows[4:]), strict=True))
    return [
        mixed(*pair, 8, [k + half for k in (0, 1, 2, 3, 8, 9, 10, 11)]) for half in (0, 4) for pair in both
    ]
