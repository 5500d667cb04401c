import numpy as np
import pytest

from tiepoint.compute.columns import NARROW, sum_columns
from tiepoint.compute.kernel import kernel
from tiepoint.compute.vector import LANES

pytestmark = pytest.mark.kernels


@kernel
def _both_widths(array, offsets, weights, rows, sums):
    sum_columns(NARROW, (array, 3, offsets, array.shape[1]), (weights, LANES, rows), (sums, 0))
    sum_columns(LANES, (array, 3, offsets, array.shape[1]), (weights, LANES, rows), (sums, NARROW * LANES))


@pytest.mark.parametrize("rows", [1, 5])
def test_each_lane_sums_its_own_columns(rows):
    rng = np.random.default_rng(0)
    array, weights = rng.random((20, 50), np.float32), rng.random((6, LANES), np.float32)
    tops, lefts = rng.integers(0, (15, 30), (LANES, 2), np.int32).T
    sums = np.empty((NARROW + LANES, LANES), np.float32)
    _both_widths(array, tops * 50 + lefts, weights, rows, sums)
    for lane, (top, left) in enumerate(zip(tops, lefts + 3, strict=True)):
        expected = weights[1 : 1 + rows, lane] @ array[top : top + rows, left : left + LANES]
        assert np.allclose(sums[:, lane], np.r_[expected[:NARROW], expected])
