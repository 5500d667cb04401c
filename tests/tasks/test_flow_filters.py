import numpy as np
import pytest
from scipy import ndimage

from tiepoint.tasks.flow.filters import box_mean, median, read

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (8, 1), (2, 3), (21, 8), (13, 37)])
def test_they_agree_with_scipy(shape):
    random = np.random.default_rng(0)
    motion = random.standard_normal((*shape, 2), np.float32)
    np.testing.assert_array_equal(median(motion), ndimage.median_filter(motion, 3, axes=(0, 1)))
    grey, xy = motion[..., 1], np.float32(random.uniform(-0.3, 1.3, (5, 6, 2)) * shape[::-1])
    for size in 5, 7:
        np.testing.assert_allclose(box_mean(grey, size), ndimage.uniform_filter(grey, size), atol=1e-6)
    wanted = ndimage.map_coordinates(grey, [xy[..., 1], xy[..., 0]], order=1, mode="nearest")
    for found in read(grey, xy), read(motion, xy)[..., 1]:
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_no_position_reads_outside():
    xy = np.float32([[[np.nan, np.inf], [1e30, -np.inf]]])
    assert read(np.float32([[1, 2], [3, 4]]), xy).tolist() == [[3, 2]]
