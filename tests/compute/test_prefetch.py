import numpy as np
import pytest

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import prefetch

pytestmark = pytest.mark.kernels


@kernel
def first_after_prefetching(array, offset):
    prefetch(array, offset)
    return array[0]


@pytest.mark.parametrize("offset", [0, 5, -1, 1 << 40])
def test_any_offset_is_harmless(offset):
    assert first_after_prefetching(np.array([7, 8]), offset) == 7
