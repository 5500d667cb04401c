import numpy as np
import pytest

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, slide


@kernel
def _slides(values, out):
    before, x = load(values, 0), load(values, LANES)
    store(out, 0, slide(before, x, 1))
    store(out, LANES, slide(before, x, 4))


@pytest.mark.kernels
def test_sliding_is_loading_from_further_back():
    values, out = np.arange(2 * LANES, dtype=np.float32), np.empty((2, LANES), np.float32)
    _slides(values, out)
    np.testing.assert_array_equal(out, [values[LANES - 1 : -1], values[LANES - 4 : -4]])
