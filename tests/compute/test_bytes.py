import numpy as np
import pytest

from tiepoint.compute.bytes import add_bytes, count_ones_in_bytes, dot8
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.unroll import unrolled
from tiepoint.compute.vector import LANES, splat

pytestmark = pytest.mark.kernels


@kernel
def _operations(words, out):
    x, positive, y, negative = (
        load(words, 0),
        load(words, LANES),
        load(words, 2 * LANES),
        load(words, 3 * LANES),
    )
    store(out, 0, add_bytes(x, negative))
    store(out, LANES, count_ones_in_bytes(negative))
    store(out, 2 * LANES, dot8(splat(7), x, positive, y, negative))


@kernel(inline=True)
def _append(n, digits, base):
    digits[0] = digits[0] * base + n + 1


@kernel
def _count(digits):
    unrolled(4, _append, (digits, 10))


def test_byte_operations_agree_with_numpy():
    values = np.random.default_rng(0).integers(0, 128, (4, LANES, 4), np.int8)
    values[:, :3] = np.reshape(
        [127, 127, 127, 127, 127, 0, 127, 0, 127, 127, 127, 127], (4, 3, 1)
    )  # the extremes
    values[3] = ~values[3]
    out = np.empty((3, LANES), np.int32)
    _operations(values.view(np.int32), out)
    x, positive, y, negative = values.astype(int)
    np.testing.assert_array_equal(out[0].view(np.int8), (x + negative).ravel())
    np.testing.assert_array_equal(out[1].view(np.uint8), np.bitwise_count(values[3].view(np.uint8)).ravel())
    np.testing.assert_array_equal(out[2], 7 + (x * positive + y * negative).sum(axis=1))


def test_unrolled_runs_in_order():
    digits = np.zeros(1, np.int64)
    _count(digits)
    assert digits[0] == 1234
