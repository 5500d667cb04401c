import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import tiepoint as tp
from tiepoint.imaging import working_floats
from tiepoint.imaging.warping import remap as remapping
from tiepoint.imaging.warping.remap import remap
from tiepoint.imaging.warping.warp import warped

pytestmark = pytest.mark.kernels

SLANT = np.array([[1.1, 0.2, -20.3], [-0.15, 1.2, 12.6], [2e-4, 1e-4, 1]])


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def scaling(factor):
    return shift(-0.5, -0.5) @ np.diag([factor, factor, 1]) @ shift(0.5, 0.5)


def sources(matrix, shape):
    y, x = np.indices(shape)
    u, v, w = np.einsum("ij,jhw->ihw", np.linalg.inv(matrix), [x, y, np.ones(shape)])
    return u / w, v / w


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", ">u2", "i2", "u4", "i8", "f2", "f4", "f8"])
def test_whole_pixel_moves_are_exact_in_every_type(dtype):
    image = np.random.default_rng(0).uniform(0, 1, (150, 300, 3))
    image = image > 0.5 if dtype == "?" else image if "f" in dtype else image * np.iinfo(dtype).max
    image = image.astype(dtype)
    moved = tp.warp(image, shift(7, -3), image.shape)
    assert moved.dtype == image.dtype
    assert np.array_equal(moved[:-3, 7:], image[3:, :-7])
    assert not moved[-3:].any() and not moved[:, :7].any()
    assert np.array_equal(tp.warp(image, [[0, 1, 0], [-1, 0, 299]], (300, 150)), np.rot90(image))
    assert tp.warp(image, shift(0.5, 0), image.shape).dtype == image.dtype


def test_quadratics_are_reproduced():
    def surface(x, y):
        return 3 + 0.2 * x - 0.1 * y + 1e-3 * x * y + 2e-3 * x * x

    x, y = sources(SLANT, (200, 280))
    inner = (x > 2) & (x < 297) & (y > 2) & (y < 197)
    result = tp.warp(surface(*np.indices((200, 300))[::-1]), SLANT, (200, 280))
    assert abs(result - surface(x, y))[inner].max() < 1e-3


def test_it_agrees_with_spline_interpolation(camera):
    image = ndimage.gaussian_filter(camera.astype(np.float32), 1.5)
    x, y = sources(SLANT, (400, 400))
    result, covered = remap(image, x, y)
    assert np.array_equal(covered, (x >= -0.5) & (x < 511.5) & (y >= -0.5) & (y < 511.5))
    expected = ndimage.map_coordinates(image, [y, x], order=3, mode="nearest")
    assert abs(result - expected)[covered].mean() < 0.03
    assert np.allclose(result, tp.warp(image, SLANT, (400, 400)), atol=1e-2)


@pytest.mark.parametrize("size", [384, 256, 100, 32, 8])
def test_shrinking_agrees_with_pillow(camera, size):
    expected = PIL.Image.fromarray(camera.astype(np.float32)).resize((size, size), PIL.Image.BICUBIC)
    result = tp.warp(camera.astype(np.float32), scaling(size / 512), (size, size))
    assert abs(result - expected)[2:-2, 2:-2].max() < (0.01 if size >= 100 else 2.5)


def test_a_shrink_along_a_diagonal_blurs_only_along_it():
    y, x = np.indices((400, 400))
    turn = np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 2**0.5]])
    squeeze = shift(20, 20) @ np.diag([1 / 6, 1, 1]) @ turn @ shift(-200, -200)
    assert tp.warp(np.sin((x + y) * 0.8), squeeze, (40, 40)).std() < 0.02
    assert tp.warp(np.sin((x - y) * 0.8), squeeze, (40, 40)).std() > 0.65


@pytest.mark.parametrize(
    ("long", "short", "turn"),
    [(1.2, 1, 0), (1.7, 1.3, 0), (2, 2, 0), (1.6, 1, 0.6), (5, 1.5, -1), (30, 1, 0.1)],
)
def test_the_kernel_is_the_stated_one(long, short, turn):
    def keys(d):
        d = np.minimum(abs(d), 2)
        return np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2)

    def rotation(angle):
        return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])

    image = np.random.default_rng(0).random((30, 40, 3))
    jacobian = rotation(turn) @ np.diag([long, short]) @ rotation(0.3)
    matrix = np.linalg.inv(np.vstack([np.c_[jacobian, (20.3, 14.6) - jacobian @ (9, 2)], [0, 0, 1]]))
    result, covered = warped(image, matrix, (5, 19)).read()
    (height, _), (lean, width) = np.linalg.cholesky((jacobian @ jacobian.T)[::-1, ::-1])
    rows, columns = np.ogrid[-20:50, -100:140]
    padded = image[rows.clip(0, 29), columns.clip(0, 39)]
    x, y = (side[covered, None, None] for side in sources(matrix, (5, 19)))
    across, down = keys((columns - x - lean / height * (rows - y)) / width), keys((rows - y) / height)
    weights = across / (across.sum(2, keepdims=True) + 1e-30) * down / down.sum(1, keepdims=True)
    assert covered.any() and abs(result[covered] - np.tensordot(weights, padded, 2)).max() < 1e-4


@pytest.mark.parametrize("slant", [2e-4, 2e-3, 2e-2])
def test_footprints_between_rows_are_those_of_each_row_alone(camera, slant, monkeypatch):
    monkeypatch.setattr(remapping, "_BLOCKS_PER_PIXEL", 1000)  # a row alone might take larger blocks
    matrix = [[0.85, 0.2, 0], [0, 0.85, 0], [slant / 3, slant, 1]]
    view = warped(camera.astype(np.float32), matrix, (40, 150))
    assert abs(view[:, :] - np.vstack([view[y : y + 1, :] for y in range(40)])).max() < 0.5


def test_a_hole_in_a_later_band_of_a_window_leaves_the_earlier_ones_alone(monkeypatch):
    image = np.random.default_rng(0).random((60, 60, 2))
    image[30:35, 20:40, 1] = np.nan
    whole = tp.warp(image, SLANT, (80, 80))
    monkeypatch.setattr(working_floats, "_BAND_SAMPLES", 1000)
    assert np.isnan(whole).any() and np.array_equal(tp.warp(image, SLANT, (80, 80)), whole, equal_nan=True)


def test_channels_do_not_mix(camera):
    bands = np.dstack([np.roll(camera, 40 * k, 0) * np.uint16(50 * k) for k in range(6)])
    for matrix in SLANT, scaling(0.3):
        result = warped(bands, matrix, (140, 140))[:, :]
        assert all(
            np.array_equal(result[..., k], tp.warp(bands[..., k], matrix, (140, 140))) for k in range(6)
        )


def test_overshoot_is_clipped_not_wrapped():
    step = np.tile(np.repeat(np.uint8([0, 255]), 10), (4, 1))
    assert tp.warp(step, shift(0.3, 0), step.shape)[0, 1:].tolist() == [0] * 9 + [189] + [255] * 9


@pytest.mark.parametrize(("dtype", "hole"), [(np.float32, np.nan), (np.int16, -9999)])
def test_holes_neither_grow_nor_stain(dtype, hole):
    image = np.full((640, 640), 500, dtype)
    image[160:320, 160:320] = hole
    for matrix, side in (shift(0.3, 0.3), 160), (scaling(1 / 16), 10):
        result = warped(image, matrix, (2 * side + 5,) * 2, nodata=None if np.isnan(hole) else hole)[:, :]
        missing = np.isnan(result) | (result == hole)
        assert side**2 - 4 <= missing.sum() <= side**2
        assert np.allclose(result[~missing], 500)


def test_an_image_s_no_data_value_fills_the_outside_if_its_type_holds_it():
    for dtype, expected in (np.int16, -9999), (np.uint8, 0):
        moved = tp.warp(tp.Image(np.ones((4, 4), dtype), nodata=-9999), shift(1.2, 0), (4, 4))
        assert moved[0].tolist() == [expected, 1, 1, 1]


def test_transparent_pixels_lend_no_colour():
    image = np.zeros((20, 20, 4), np.uint8)
    image[:, :10], image[:, 10:] = (200, 0, 0, 255), (0, 255, 0, 0)
    edge = warped(image, shift(0.5, 0), (20, 20), alpha=True)[:, :][5, 10]
    assert edge.tolist() == [200, 0, 0, 128]


def test_labels_stay_labels():
    labels = np.random.default_rng(0).choice([3, 70_000, 2**40 + 1], (60, 60))
    result = tp.warp(labels, SLANT, (60, 60), interpolation="nearest", fill=-1)
    assert set(np.unique(result)) == {-1, 3, 70_000, 2**40 + 1}


def test_nothing_is_drawn_beyond_the_horizon():
    tilt = shift(100, 50) @ np.array([[1, 0, 0], [0, 1, 0], [0, 0.02, 1]]) @ shift(-500, -60)
    for sign in 1, -1:
        result = tp.warp(np.ones((4000, 1000), np.uint8), sign * tilt, (160, 200))
        assert result[:95, 100].any() and not result[101:].any()


def test_a_map_may_jump_or_end(camera):
    y, x = np.indices((64, 64), np.float32) + np.float32(0.5)
    x[:, 32:] += 300
    x[:4] = np.nan
    result, covered = remap(camera, x, y, fill=9)
    whole = tp.warp(camera, shift(-0.5, -0.5), camera.shape)
    assert np.array_equal(result[4:], np.hstack([whole[4:64, :32], whole[4:64, 332:364]]))
    assert (result[:4] == 9).all() and not covered[:4].any()


def test_threads_windows_and_split_tiles_change_nothing(camera, set_threads, monkeypatch):
    image, matrix = camera.astype(np.float32), SLANT @ scaling(0.6)
    set_threads(1)
    whole = tp.warp(image, matrix, (300, 300))
    set_threads(3)
    assert np.array_equal(tp.warp(image, matrix, (300, 300)), whole)
    assert np.allclose(warped(image, matrix, (300, 300))[50:200, 77:290], whole[50:200, 77:290], atol=0.05)
    monkeypatch.setattr(remapping, "_WINDOW_SAMPLES", 5000)
    assert np.allclose(tp.warp(image, matrix, (300, 300)), whole, atol=0.05)


@given(st.integers(0, 2**32), st.integers(1, 70), st.integers(1, 70), st.floats(-3, 2))
def test_a_flat_image_stays_flat_under_any_matrix(seed, height, width, power):
    matrix = np.random.default_rng(seed).normal(size=(3, 3)) * [[1, 1, 20], [1, 1, 20], [0.02, 0.02, 1]]
    view = warped(np.full((height, width), 77, np.uint8), scaling(10**power) @ matrix, (37, 41))
    result, covered = view.read()
    assert np.array_equal(result, covered * 77)


@pytest.mark.parametrize(
    ("matrix", "shape", "options", "message"),
    [
        (np.eye(3), (200_000, 300_000), {}, "300,000 × 200,000 pixels is over the limit of 1,000,000,000"),
        (np.eye(3), (30_000, 30_000), {}, "needs 20.1 GiB, over the limit of 8 GiB"),
        (np.eye(3), (0, 5), {}, "height must be a whole number"),
        (np.eye(3), 5, {}, r"must be \(height, width\)"),
        ([[1, 2, 3], [2, 4, 6], [0, 0, 1]], (5, 5), {}, "singular"),
        (np.full((3, 3), np.nan), (5, 5), {}, "NaN"),
        (None, (5, 5), {}, "a match that found nothing"),
        (tp.Geometry.none("", 0), (5, 5), {}, r"pass the Geometry's \.matrix"),
        (np.ones((4, 3)), (5, 5), {}, "3×3 or 2×3"),
        (np.eye(3), (5, 5), {"fill": np.nan}, "does not fit"),
        (np.eye(3), (5, 5), {"interpolation": "linear"}, "unknown interpolation"),
    ],
)
def test_bad_input_is_refused(matrix, shape, options, message):
    with pytest.raises(tp.TiepointError, match=message):
        tp.warp(np.zeros((8, 8, 3), np.int64), matrix, shape, **options)
