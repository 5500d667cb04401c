"""Pairs that invite a plausible but wrong answer, or a needless refusal."""

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import pytest
import skimage.data
from scenes import about_centre, photograph, texture, transfer, turn

import tiepoint as tp
from tiepoint.compute import buffers


def errors(found, matrix):
    return np.hypot(*(transfer(matrix, found.points_a) - found.points_b).T)


def noisy(image, seed):
    return image + np.random.default_rng(seed).normal(0, 2, image.shape)


@pytest.mark.parametrize("order", [1, -1])
def test_two_copies_of_an_object_give_one_of_them(order):
    thing, scene = skimage.data.astronaut()[50:200, 150:300], skimage.data.coffee()
    scene[20:170, 30:180] = scene[220:370, 400:550] = thing
    found = tp.match(*(noisy(thing, 0), noisy(scene, 1))[::order], max_features=3000)
    assert (found.model, found.scene) == ("homography", "planar")
    corner = transfer(np.linalg.matrix_power(found.matrix, order), np.zeros((1, 2)))
    assert np.hypot(*(corner - [(30, 20), (400, 220)]).T).min() < 0.3


def test_a_mirror_image_is_not_taken_for_depth(camera):
    found = tp.match(camera, camera[:, ::-1], max_features=2000)
    assert found.model == "homography"
    assert np.median(errors(found, np.array([[-1, 0, 511], [0, 1, 0], [0, 0, 1]]))) < 0.5


def test_tiles_are_not_taken_for_depth(camera):
    tiles = np.tile(camera[100:164, 200:264], (6, 6))
    found = tp.match(noisy(tiles[:300, :300], 0), noisy(tiles[10:310, 20:320], 1), max_features=2000)
    assert found.model == "homography"
    assert np.median(abs((found.points_a - found.points_b - (20, 10) + 32) % 64 - 32)) < 0.1
    assert np.ptp(found.points_a - found.points_b, axis=0).max() < 8  # one of the shifts, and not a mixture


def page(seed):
    """Three lines of words from a small vocabulary."""
    words = ["".join(word) for word in np.random.default_rng(0).choice(list("abdeghmnorstuwy"), (50, 4))]
    rng, sheet = np.random.default_rng(seed), PIL.Image.new("L", (600, 100), 255)
    for y in (20, 40, 60):
        line = " ".join(rng.choice(words, 20))
        PIL.ImageDraw.Draw(sheet).text((20, y), line, font=PIL.ImageFont.load_default(14), fill=0)
    return np.asarray(sheet)


@pytest.mark.parametrize("model", ["auto", "fundamental"])
def test_lines_of_different_text_are_refused(model):
    assert not tp.match(page(5), page(6), model=model)
    assert tp.match(page(5), page(5)[5:, 30:], model=model)


@pytest.mark.parametrize("side", [32, 60])
def test_thumbnails_match_their_original(side):
    image = skimage.data.astronaut()
    found = tp.match(image, np.asarray(PIL.Image.fromarray(image).resize((side, side))), max_features=2000)
    zoom = side / 512
    assert (
        errors(found, np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2], [0, 0, 1]])).max() < 1
    )


def test_a_narrow_overlap_is_enough():
    image = skimage.data.astronaut()
    found = tp.match(image[:, :250], image[:, 230:])
    assert np.median(errors(found, np.array([[1, 0, -230], [0, 1, 0], [0, 0, 1]]))) < 0.1


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(47, 49), (193, 17), (17, 513)])
def test_what_ran_before_leaves_no_trace(shape, set_threads):
    set_threads(1)
    image = texture(shape)
    first = tp.match(image, image[::-1, ::-1], effort="max", max_features=301)
    for raw, _, _ in vars(buffers._kept).values():
        raw.fill(255)  # NaN, as floats
    again = tp.match(image, image[::-1, ::-1], effort="max", max_features=301)
    assert len(first.matches)
    for name in ("points_a", "points_b", "matches"):
        np.testing.assert_array_equal(getattr(again, name), getattr(first, name))


@pytest.mark.parametrize("call", [tp.match, tp.match_descriptors])
def test_bare_keypoints_are_told_what_they_lack(camera, call):
    keypoints = tp.detect(camera, max_features=10)
    with pytest.raises(tp.TiepointError, match="describe"):
        call(keypoints, keypoints)


def test_a_negative_is_refined_whichever_attempt_solves_it(camera):
    matrix = about_centre(camera, turn(70))
    found = tp.match(camera, 255 - photograph(camera, matrix), max_features=1500)
    assert np.median(errors(found, matrix)) < 0.07


def test_an_absurd_threshold_is_refused(camera):
    with pytest.raises(tp.TiepointError, match="threshold"):
        tp.match(camera, camera, threshold=1e300)


def test_two_pages_of_different_text_are_refused():
    """Their letters give thousands of putative matches."""

    def page(seed):
        rng, sheet = np.random.default_rng(seed), PIL.Image.new("L", (1240, 1754), 255)
        lines = ("".join(rng.choice(list("etaoinshrdlucmfwyp    "), 90)) for _ in range(55))
        PIL.ImageDraw.Draw(sheet).text((80, 80), "\n".join(lines), 0, PIL.ImageFont.load_default(24))
        return np.asarray(sheet)

    found = tp.match(page(0), page(1))
    assert not found and found.reason
