import pickle

import numpy as np
import PIL.Image
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from scenes import checkerboard, texture

import tiepoint as tp

METHODS = ["sift", "rootsift", "dog+tienet"]


def assert_same(a, b):
    np.testing.assert_array_equal(a.keypoints.xy, b.keypoints.xy)
    np.testing.assert_array_equal(a.keypoints.frames, b.keypoints.frames)
    np.testing.assert_array_equal(a.descriptors, b.descriptors)


@pytest.mark.parametrize("method", METHODS)
def test_extract_is_detect_then_describe_at_any_thread_count(camera, method, set_threads):
    set_threads(1)
    expected = tp.describe(camera, tp.detect(camera, max_features=700), method)
    for count in (1, 2, 8):
        set_threads(count)
        assert_same(tp.extract(camera, method, max_features=700), expected)
    assert_same(tp.describe(camera, expected.keypoints[::-7], method), expected[::-7])


@pytest.mark.kernels
@pytest.mark.parametrize("method", METHODS)
def test_a_quarter_turn_keeps_the_descriptors(camera, method):
    image = camera[:257, :257]
    a, b = tp.extract(image, method, max_features=300), tp.extract(np.rot90(image), method, max_features=300)
    i, j = tp.match_descriptors(a, b).indices.T
    x, y = a.keypoints.xy[i].T
    assert (np.hypot(*(b.keypoints.xy[j] - np.c_[y, 256 - x]).T) < 0.01).sum() > 285


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x.astype(">u2") * np.array(16, ">u2"),
        lambda x: x / 255,
        lambda x: x.astype(np.float16),
        lambda x: 290 + x / 25.5,
        lambda x: x.astype(np.int32) - 1000,
        lambda x: np.dstack([x, x, x]),
        lambda x: np.dstack([x, x, x, np.full_like(x, 255)]),
        lambda x: x[..., None],
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_type_range_and_layout_do_not_matter(camera, convert):
    expected, found = (
        tp.detect(image, tp.Dog(upright=True), max_features=500) for image in (camera, convert(camera))
    )
    distances = np.linalg.norm(found.xy[:, None] - expected.xy, axis=2).min(1)
    assert np.sort(distances)[-2] < 0.01


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr"])
def test_a_pillow_image_counts_by_its_colours(mode):
    picture = PIL.Image.fromarray(skimage.data.astronaut()[:128, :128]).convert(mode)
    assert_same(tp.extract(picture), tp.extract(np.asarray(picture.convert("RGB"))))


def test_a_masked_array_hides_its_masked_pixels(camera):
    hidden = np.arange(512) < np.full((512, 1), 256)
    assert_same(tp.extract(np.ma.array(camera, mask=hidden)), tp.extract(np.where(hidden, np.nan, camera)))


def test_a_hot_pixel_does_not_flatten_the_rest(camera):
    thermal = 290 + camera / 25.5
    count = len(tp.detect(thermal))
    thermal[100, 100] = 6000
    assert len(tp.detect(thermal)) == pytest.approx(count, rel=0.01)


@pytest.mark.parametrize("kind", ["rgba", "grey and alpha", "nan"])
def test_what_is_hidden_changes_nothing(camera, kind):
    shown = np.arange(512) >= np.full((512, 1), 256)

    def hide(filling):
        grey = np.where(shown, camera, filling)
        layers = {"rgba": [grey, grey, grey, shown], "grey and alpha": [grey, shown]}
        return np.dstack(layers[kind]) if kind in layers else np.where(shown, camera, np.nan)

    found = tp.extract(hide(camera))
    assert len(found) > 500
    assert (found.keypoints.xy[:, 0] - 2 * found.keypoints.scales).min() > 255
    assert_same(tp.extract(hide(255 * texture((512, 512)))), found)


@pytest.mark.kernels
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(METHODS))
def test_any_small_image_gives_keypoints_inside_it(height, width, method):
    found = tp.extract(np.random.default_rng(0).random((height, width)), method)
    assert found.descriptors.shape == (len(found), found.descriptors.shape[1])
    assert ((found.keypoints.xy >= 0) & (found.keypoints.xy <= (width - 1, height - 1))).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "image", [np.full((64, 64), 9), np.zeros((1, 1)), np.eye(1, 500), np.full((9, 9), np.nan)]
)
def test_blank_and_tiny_images_give_empty_results_of_the_usual_types(camera, image, method):
    usual, found = tp.extract(camera, method, max_features=5), tp.extract(image, method)
    assert found.keypoints.xy.shape == (0, 2)
    assert found.descriptors.shape == (0, usual.descriptors.shape[1])
    assert found.descriptors.dtype == usual.descriptors.dtype
    assert tp.match_descriptors(found, usual).indices.shape == (0, 2)
    assert tp.match(usual, found).reason == "image b has no features"


def test_a_small_checkerboard_has_keypoints():
    assert len(tp.detect(checkerboard(60, 10))) >= 16


def test_results_are_immutable_and_survive_pickling(camera):
    found = tp.extract(camera, max_features=20)
    copy = pickle.loads(pickle.dumps(found))
    assert_same(copy, found)
    assert repr(copy) == repr(found)
    for array in (found.keypoints.xy, copy.descriptors):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    for value in (tp.Dog(edge=5), tp.Tienet(), tp.AffineFilter(), tp.methods()):
        assert pickle.loads(pickle.dumps(value)) == value
    assert str(pickle.loads(pickle.dumps(tp.TiepointError("why")))) == "why"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda i: tp.extract(i, "sfit"), "did you mean 'sift'"),
        (lambda i: tp.extract(i, "dog+nothing"), "unknown descriptor 'nothing'"),
        (lambda i: tp.extract(i, "sift+dog"), "unknown detector 'sift'"),
        (lambda i: tp.extract(i, None), "unknown method None"),
        (lambda i: tp.extract(i, max_features=0), "max_features"),
        (lambda i: tp.extract(i, spread=2), "spread"),
        (lambda i: tp.extract(i, device="tpu"), "device"),
        (lambda i: tp.extract(i[0]), "shape"),
        (lambda i: tp.extract(i[:0]), "no pixels"),
        (lambda i: tp.extract(i * 1j), "real numbers"),
        (lambda i: tp.describe(i, np.zeros((3, 2))), "from_points"),
        (lambda i: tp.Keypoints.from_points([(1, np.nan)]), "NaN"),
        (lambda i: tp.Keypoints.from_points([1, 2, 3]), r"shape \(N, 2\)"),
        (lambda i: tp.Dog(contrast=-1), "contrast"),
        (lambda i: tp.match_descriptors(tp.extract(i, "sift"), tp.extract(i)), "sift features cannot"),
    ],
)
def test_bad_input_names_its_cause(camera, call, message):
    with pytest.raises(tp.TiepointError, match=message):
        call(camera[:64, :64])
