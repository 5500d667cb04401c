import numpy as np
import pytest
from scenes import about_centre, photograph, texture, transfer, turn
from scipy import ndimage

import tiepoint as tp
from tiepoint.descriptors.contour_sift import FINE, RADIUS, SHRINKING, ContourSift
from tiepoint.descriptors.sift import RootSift
from tiepoint.detectors.mser import Mser
from tiepoint.imaging.sampler import from_blocks, to_blocks

SHAPE = np.zeros((90, 100), bool)
SHAPE[25:65, 30:42] = SHAPE[53:65, 30:70] = SHAPE[25:33, 30:55] = True


@pytest.fixture(scope="module")
def picture(camera):
    return camera[40:340, 120:420]


def row_of_the_shape(image):
    found = tp.extract(image, [Mser(upright=True), "contour-sift"])
    return found[np.linalg.norm(found.keypoints.xy - np.argwhere(SHAPE).mean(0)[::-1], axis=1) < 1e-3]


@pytest.mark.kernels
@pytest.mark.parametrize("sign", [1, -1])
def test_it_is_rootsift_of_the_regions_own_mask(sign, monkeypatch):
    monkeypatch.setattr("tiepoint.descriptors.contour_sift._STRIP_PIXELS", 1000)
    clutter = 0.5 * texture(SHAPE.shape)
    clutter[38:47, 50:60] = 1  # another region, inside the patch
    found = row_of_the_shape(sign * np.where(SHAPE, 1, clutter))
    assert len(found) == 1
    v, u = (np.indices((FINE, FINE)) - (FINE - 1) / 2) * (2 * RADIUS / FINE)
    at = np.stack([u, v], 2) @ found.keypoints.frames[0].T + found.keypoints.xy[0]
    mask = ndimage.map_coordinates(sign * np.float64(SHAPE), [at[..., 1], at[..., 0]], order=1)
    words = RootSift().words(to_blocks((SHRINKING @ mask @ SHRINKING.T).reshape(1, -1)))
    expected = from_blocks(words, 1).copy().view(np.uint8)
    np.testing.assert_allclose(found.descriptors, np.float64(expected), atol=2)


@pytest.mark.kernels
@pytest.mark.parametrize("detector", ["mser", "mscr", Mser(delta=8, min_area=20)])
def test_describe_finds_the_regions_of_any_subset_again(picture, detector):
    features = tp.extract(picture, [detector, "contour-sift"])[::-3]
    method = "contour-sift" if isinstance(detector, str) else ContourSift(detector=detector)
    assert len(features) > 30
    again = tp.describe(picture, features.keypoints, method)
    np.testing.assert_array_equal(again.descriptors, features.descriptors)


def test_alone_it_takes_mser(picture):
    alone, named = (tp.extract(picture, method) for method in ("contour-sift", "mser+contour-sift"))
    np.testing.assert_array_equal(alone.descriptors, named.descriptors)


def test_what_has_no_regions_is_refused_with_the_reason(picture):
    with pytest.raises(tp.TiepointError, match="describes regions, and 'dog' finds none"):
        tp.extract(picture, "dog+contour-sift")
    with pytest.raises(tp.TiepointError, match="20 of the keypoints are none that mser or mscr finds"):
        tp.describe(picture, tp.detect(picture, max_features=20), "contour-sift")


@pytest.mark.parametrize(("detector", "negative"), [("mser", True), ("mscr", False)])
def test_it_serves_every_attempt_of_match(picture, detector, negative):
    matrix = about_centre(picture, turn(25) @ np.diag([1, 0.85]))
    other = photograph(picture, matrix, 2)
    found = tp.match(
        np.dstack([picture, picture, picture // 2]),
        -other if negative else other,
        method=f"{detector}+contour-sift",
        model="affine",
        effort="max",
        max_features=500,
    )
    assert "inverted contrast" in found.tried and len(found.points_a) > 20
    assert np.median(np.linalg.norm(transfer(matrix, found.points_a) - found.points_b, axis=1)) < 1


@pytest.mark.parametrize("detector", ["mser", "mscr"])
def test_it_serves_the_tiles_of_a_huge_image(camera, detector, monkeypatch):
    monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 100_000)
    monkeypatch.setattr("tiepoint.pipeline.tiled.TILE", 256)
    features = tp.extract(camera, f"{detector}+contour-sift")
    assert len(features) > 300 and features.keypoints.scales.max() > 15
    again = tp.describe(camera, features.keypoints, "contour-sift")
    np.testing.assert_allclose(again.descriptors, np.float64(features.descriptors), atol=2)
