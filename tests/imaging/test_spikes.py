import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scenes import texture

from tiepoint.imaging.spikes import are_shared, find_spikes, without_spikes

pytestmark = pytest.mark.kernels


def plain_spikes(grey):
    signs = np.zeros(grey.shape, np.int8)
    if min(grey.shape) >= 3:
        windows = sliding_window_view(grey, (3, 3)).reshape(len(grey) - 2, -1, 9)
        around, centre = np.sort(np.delete(windows, 4, 2)), windows[..., 4]
        low, high = around[..., 1], around[..., -2]
        lead = 2 * (high - low) + np.float32(0.01)
        signs[1:-1, 1:-1] = 1 * (centre > high + lead) - (centre < low - lead)
    return signs


def spiked(image, seed, share=0.01):
    draws = np.random.default_rng(seed).random(image.shape)
    return np.where(draws < share, 3, np.where(draws > 1 - share, -2, image)).astype(np.float32)


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 40), (40, 1), (2, 50), (3, 3), (3, 17), (3, 18), (3, 99), (50, 3), (5, 5), (37, 61)]
)
def test_the_kernel_finds_what_numpy_does(shape):
    for seed in range(12):
        grey = spiked(np.random.default_rng(seed).random(shape) / 4, seed + 1, 0.08)
        np.testing.assert_array_equal(find_spikes(grey), plain_spikes(grey))


def test_spikes_are_shared_only_if_they_lie_at_the_same_pixels():
    first, second = (texture((80, 90), seed) for seed in (0, 1))
    hot = find_spikes(spiked(first, 2))
    assert are_shared(hot, find_spikes(spiked(second, 2)))
    assert not are_shared(hot, find_spikes(spiked(second, 3)))
    assert not are_shared(find_spikes(first), find_spikes(first))


def test_cleaning_restores_the_spikes_and_touches_nothing_else():
    clean = texture((80, 90))
    grey = spiked(clean, 0, 0.002)
    places = find_spikes(grey) != 0
    restored = without_spikes(grey, places)
    assert abs(restored - clean)[1:-1, 1:-1].max() < 0.06
    np.testing.assert_array_equal(restored[~places], grey[~places])
