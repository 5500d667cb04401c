import numpy as np
import pytest

from tiepoint.compute.sorting import ascending, descending


@pytest.mark.parametrize("count", [0, 1, 7, 5000])
def test_orders_equal_numpys_stable_ones(count):
    rng = np.random.default_rng(count)
    values = (rng.choice([-3, -1, 0.5, 2], count) * 10.0 ** rng.integers(-30, 30, count)).astype(np.float32)
    assert np.array_equal(ascending(values), np.argsort(values, kind="stable"))
    assert np.array_equal(descending(values), np.argsort(-values, kind="stable"))
