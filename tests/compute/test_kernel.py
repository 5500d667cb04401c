import gc

import pytest
from numba.core.errors import TypingError

from tiepoint.compute.kernel import kernel


@pytest.mark.parametrize("enabled", [True, False])
def test_compiling_leaves_the_collector_as_it_was_even_if_it_fails(enabled):
    @kernel
    def broken(x):
        return x.nothing

    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(TypingError):
            broken(1)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
