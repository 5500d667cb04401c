"""The innermost step of each distance: `total` advanced by two words of a query and of `LANES` targets."""

from collections.abc import Callable
from typing import NamedTuple

from tiepoint.compute.bytes import add_bytes, count_ones_in_bytes, dot8
from tiepoint.compute.kernel import kernel
from tiepoint.compute.target import FEATURES, TARGET
from tiepoint.compute.vector import Vector, as_floats, as_ints, count_ones, dot2, dot4, splat

# VNNI's product takes all eight bits of its unsigned factor, which `dot4` does not promise elsewhere.
MULTIPLIES_WHOLE_BYTES = TARGET.name.endswith("vnni")
# Only AMD has SSE4a, and only there do additions have ports of their own beside the multipliers.
_ADDING_IS_CHEAPER = MULTIPLIES_WHOLE_BYTES and "sse4a" in FEATURES
_COUNTS_WHOLE_WORDS = "avx512vpopcntdq" in FEATURES
COUNTS_BY_TABLE = TARGET.name.startswith("avx") and not _COUNTS_WHOLE_WORDS


class Accumulation(NamedTuple):
    """How to add up a distance: `weight` times the sum of its steps.

    The steps come in rounds, and stage k of a round takes the two words from `starts[k]` on.
    """

    step: Callable[[Vector, Vector, Vector, Vector, Vector, int], Vector]
    weight: int = 1
    starts: tuple[int, ...] = (0,)

    @property
    def words(self) -> int:
        """The number of words in a round."""
        return max(self.starts) + 2


@kernel(inline=True)
def _small_bytes(total: Vector, q0: Vector, q1: Vector, t0: Vector, t1: Vector, _stage: int) -> Vector:
    """The bytes of `q1` are negative, and all others in 0..127."""
    return dot8(total, t0, q0, t1, q1)


@kernel(inline=True)
def _small_bytes_by_adding(
    total: Vector, q0: Vector, q1: Vector, t0: Vector, t1: Vector, stage: int
) -> Vector:
    """Winograd's inner product (1968): (q0 + t1)(q1 + t0) holds both products, and two one-sided terms.

    That alone would leave the multipliers waiting for the adders, so every second stage is one plain product.
    """
    if stage % 2:
        return dot4(total, t0, q0) if stage == 1 else dot4(total, t1, q1)
    return dot4(total, q0 + t1, add_bytes(q1, t0))


@kernel(inline=True)
def _whole_bytes(total: Vector, q0: Vector, q1: Vector, t0: Vector, t1: Vector, _stage: int) -> Vector:
    return dot4(dot4(total, t0, q0), t1, q1)


@kernel(inline=True)
def _shorts(total: Vector, q0: Vector, q1: Vector, t0: Vector, t1: Vector, _stage: int) -> Vector:
    return dot2(dot2(total, q0, t0), q1, t1)


@kernel(inline=True)
def _floats(total: Vector, q0: Vector, q1: Vector, t0: Vector, t1: Vector, _stage: int) -> Vector:
    x, y = as_floats(q0) - as_floats(t0), as_floats(q1) - as_floats(t1)
    return as_ints(as_floats(total) + x * x + y * y)


@kernel(inline=True)
def _bits(total: Vector, q0: Vector, q1: Vector, t0: Vector, t1: Vector, _stage: int) -> Vector:
    if _COUNTS_WHOLE_WORDS:
        return total + count_ones(q0 ^ t0) + count_ones(q1 ^ t1)
    return dot4(total, count_ones_in_bytes(q0 ^ t0) + count_ones_in_bytes(q1 ^ t1), splat(0x01010101))


SMALL_BYTES = (
    Accumulation(_small_bytes_by_adding, 2, (0, 6, 2, 6, 4))
    if _ADDING_IS_CHEAPER
    else Accumulation(_small_bytes, 2)
)
WHOLE_BYTES, SHORTS = Accumulation(_whole_bytes, 2), Accumulation(_shorts, 2)
FLOATS, BITS = Accumulation(_floats), Accumulation(_bits)
