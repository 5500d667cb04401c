import numpy as np
import pytest
from scenes import blob, checkerboard, texture, turn
from scipy import ndimage
from scipy.spatial import KDTree

import tiepoint as tp


@pytest.mark.kernels
@pytest.mark.parametrize("sigma", [1.5, 2, 3, 5, 9])
@pytest.mark.parametrize("centre", [(64, 60), (64.3, 59.6), (63.5, 60.5)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_blob_is_found_at_its_place_and_size(sigma, centre, sign):
    best = tp.detect(sign * blob((128, 141), *centre, sigma), max_features=1)
    assert np.hypot(*(best.xy[0] - centre)) < 0.05
    # A difference of two levels peaks between them, and the scale is named after the lower one.
    assert best.scales[0] * 2 ** (1 / 6) == pytest.approx(np.sqrt(sigma**2 - 0.25), rel=0.04)


@pytest.mark.parametrize("shape", [(512, 512), (401, 487)])
def test_a_half_turn_shows_no_bias_at_any_scale(camera, shape):
    image = camera[: shape[0], : shape[1]]
    here, there = tp.detect(image), tp.detect(image[::-1, ::-1])
    back = np.array(shape[::-1]) - 1 - there.xy
    distances, nearest = KDTree(back).query(here.xy)
    for low, high in [(0, 2), (2, 4), (4, 8)]:
        level = (here.scales > low) & (here.scales <= high)
        paired = level & (distances < 0.3 * here.scales)
        assert paired.sum() > 0.7 * level.sum()
        assert abs((here.xy - back[nearest])[paired].mean(0)).max() < 0.05


def test_tiles_leave_no_trace():
    image = texture((420, 1100))
    image[:2, :2] = image[100:102, 300:302] = 0
    image[2:4, :2] = image[102:104, 300:302] = 1  # both crops span the same range
    whole, part = (tp.detect(i, tp.Dog(upright=True), max_features=10**6) for i in (image, image[64:, 192:]))
    inner = whole[(whole.xy > (192 + 60, 64 + 60)).all(1) & (whole.scales < 4)]
    assert len(inner) > 2000
    assert KDTree(part.xy + np.array([192, 64])).query(inner.xy)[0].max() < 1e-3
    assert not KDTree(np.c_[whole.xy, whole.scales]).query_pairs(0.05)


def test_contrast_and_edge_tests():
    faint = blob((100, 200), 50, 50, 3) + 0.1 * blob((100, 200), 150, 50, 3)
    for contrast, count in [(0.02, 2), (0.08, 1)]:
        assert len(tp.detect(faint, tp.Dog(contrast=contrast, upright=True))) == count
    ridge = ndimage.gaussian_filter(np.pad([[1.0]], 60), (2, 14))
    for edge, count in [(10, 0), (1000, 1)]:
        found = tp.detect(ridge, tp.Dog(edge=edge, upright=True))
        assert (np.hypot(*(found.xy - 60).T) < 1).sum() == count


@pytest.mark.kernels
@pytest.mark.parametrize("degrees", [0, 37, 90, 203, 359])
def test_orientation_follows_the_gradient_from_x_towards_y(degrees):
    direction = turn(degrees)[:, 0]
    rows, columns = np.indices((101, 101)) - 50
    image = blob((101, 101), 50, 50, 4) + 0.15 * (columns * direction[0] + rows * direction[1])
    found = tp.detect(image, max_features=50)
    found = found[np.hypot(*(found.xy - 50).T) < 1]
    assert abs(np.angle(np.exp(1j * (found.angles[0] - np.radians(degrees))))) < np.radians(1)


def test_a_second_peak_gives_a_second_keypoint(camera):
    once = tp.detect(camera, ["dog", tp.Orientation(second=1)], max_features=10**6)
    twice = tp.detect(camera, max_features=10**6)
    assert len(np.unique(twice.xy, axis=0)) == len(once)
    assert 1.05 < len(twice) / len(once) < 1.4


@pytest.mark.parametrize("count", [1, 100, 300])
def test_the_count_is_exact_even_with_ties(camera, count):
    for image in (camera, checkerboard(240, 8)):
        found = tp.detect(image, max_features=count)
        assert len(found) == count
        assert (np.diff(tp.detect(image, max_features=count, spread=0).scores) <= 0).all()


def test_a_mask_neither_leaks_nor_eats_the_budget(camera):
    mask = np.zeros(camera.shape, bool)
    mask[350:] = True
    found = tp.detect(camera, max_features=100, mask=mask)
    assert len(found) == 100
    assert found.xy[:, 1].min() >= 349.5
    for same in (mask.astype(np.uint8), mask * np.uint8(255), np.dstack([mask * 1.0] * 3)):
        np.testing.assert_array_equal(tp.detect(camera, max_features=100, mask=same).xy, found.xy)
    with pytest.raises(tp.TiepointError, match="512 × 511"):
        tp.detect(camera, mask=mask[1:])


def test_spreading_reaches_the_faint_quadrants():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), 1)
    image[:200, :200] *= 4

    def shares(**options):
        right, low = (tp.detect(image, max_features=400, **options).xy >= 200).T
        return np.bincount(2 * low + right, minlength=4) / 400

    assert shares(spread=0)[0] > 0.9
    assert shares().min() >= 0.15
    assert shares(spread=1).min() >= 0.22
