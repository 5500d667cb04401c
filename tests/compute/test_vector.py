"""Each vector operation against NumPy."""

import numpy as np
import pytest
from numba import config

from tiepoint.compute import vector as v
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, load_pairs, local, store
from tiepoint.compute.vector import LANES

pytestmark = [pytest.mark.kernels, pytest.mark.products]
rng = np.random.default_rng(0)


@kernel
def float_operations(a, b, out):
    x, y = load(a, 0), load(b, 0)
    z = x
    z += y
    z *= 2
    results = (z, 1.5 - x, x * y, x / y, -x, abs(x), v.vsqrt(abs(x)), v.vmax(x, y), v.vmin(x, 0.25))
    results = (*results, v.select((x > y) & ~(x >= 1), x, 7), v.to_float(v.to_int(x * 9)), v.even_lanes(x, y))
    for row in range(len(results)):
        store(out, row * LANES, results[row])
    return v.sum_lanes(x), v.max_lanes(x), v.min_lanes(x), v.bits(x < y)


def test_float_operations():
    x, y = rng.normal(size=(2, LANES)).astype(np.float32)
    out = np.empty((12, LANES), np.float32)
    total, high, low, bits = float_operations(x, y, out)
    expected = [2 * (x + y), 1.5 - x, x * y, x / y, -x, abs(x), np.sqrt(abs(x)), np.maximum(x, y)]
    expected += [np.minimum(x, 0.25), np.where((x > y) & (x < 1), x, 7), np.trunc(x * 9), np.r_[x, y][::2]]
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    assert (total, high, low) == pytest.approx((x.sum(), x.max(), x.min()), abs=1e-5)
    assert bits == ((x < y) << np.arange(LANES)).sum()


@kernel
def integer_operations(a, b, out):
    x, y = load(a, 0), load(b, 0)
    results = (x + y, x - 3, x * y, x & y, x | y, x ^ y, x << 3, x >> 5, v.vmin(x, y), v.count_ones(x))
    results = (*results, v.lane_numbers(), v.select(x == x, v.splat(4), y), v.as_ints(v.as_floats(x)))
    for row in range(len(results)):
        store(out, row * LANES, results[row])
    return v.max_lanes(x), v.count_bits(v.bits(x != y)), v.lowest_bit(40)


def test_integer_operations():
    x, y = rng.integers(-(2**31), 2**31, (2, LANES), np.int32)
    out = np.empty((13, LANES), np.int32)
    assert integer_operations(x, y, out) == (x.max(), LANES, 3)
    expected = [x + y, x - 3, x * y, x & y, x | y, x ^ y, x << 3, x >> 5, np.minimum(x, y)]
    expected += [np.bitwise_count(x.view(np.uint32)), np.arange(LANES), np.full(LANES, 4), x]
    np.testing.assert_array_equal(out, expected)


@kernel
def dot_products(small, signed, bytewise, wordwise):
    for i in range(0, small.size, LANES):
        store(bytewise, i, v.dot4(v.splat(5), load(small, i), load(signed, i)))
        store(wordwise, i, v.dot2(v.splat(5), load(small, i), load(signed, i)))


def test_dot_products_are_exact_at_the_extremes():
    small = rng.integers(0, 128, (64 * LANES, 4)).astype(np.int8)
    signed = rng.integers(-128, 128, small.shape).astype(np.int8)
    small[:2], signed[0], signed[1] = 127, 127, -128
    bytewise, wordwise = np.empty((2, len(small)), np.int32)
    dot_products(small.view(np.int32), signed.view(np.int32), bytewise, wordwise)
    np.testing.assert_array_equal(bytewise, 5 + (small.astype(int) * signed).sum(1))
    np.testing.assert_array_equal(
        wordwise, 5 + (small.view(np.int16).astype(int) * signed.view(np.int16)).sum(1)
    )


@kernel
def copy_through_the_stack(source, read_at, target, write_at):
    between = local((2, LANES), np.int32)
    store(between, LANES, load(source, read_at))
    store(target, write_at, load(between, LANES))
    return item(between, LANES), between[1, 1]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_narrow_integers_widen_and_come_back(dtype):
    source, target = (np.arange(40) * 37 - 170).astype(dtype), np.zeros(LANES, dtype)
    assert copy_through_the_stack(source, 3, target, 0) == (source[3], source[4])
    np.testing.assert_array_equal(target, source[3 : 3 + LANES])


@kernel
def gather(source, offsets, out):
    first, second = load_pairs(source, 2, offsets, 1)
    store(out, 0, first)
    store(out, LANES, second)


def test_pairs_come_from_anywhere():
    source, offsets = rng.random(100, np.float32), rng.integers(0, 97, LANES + 1, np.int32)
    out = np.empty((2, LANES), np.float32)
    gather(source, offsets, out)
    np.testing.assert_array_equal(out, [source[offsets[1:] + 2], source[offsets[1:] + 3]])


@pytest.mark.skipif(not config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_cover_every_lane():
    bytes_ = np.zeros(LANES, np.uint8)
    for read_at, write_at in [(1, 0), (-1, 0), (0, 1)]:
        with pytest.raises(IndexError):
            copy_through_the_stack(bytes_, read_at, bytes_, write_at)
    with pytest.raises(IndexError):
        gather(np.zeros(9, np.float32), np.full(LANES + 1, 6, np.int32), np.empty((2, LANES), np.float32))
