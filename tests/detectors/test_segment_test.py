"""FAST, ORB and BRISK."""

import cv2
import numpy as np
import pytest
import skimage.feature
from hypothesis import given
from hypothesis import strategies as st
from scenes import blob
from scipy import ndimage
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.core.image import Image
from tiepoint.detectors.brisk import Brisk
from tiepoint.detectors.fast import Fast
from tiepoint.detectors.orb import Orb
from tiepoint.detectors.refiners.moments import Centroid, LongPairs, SymmetricPairs
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels


def candidates(detector, pixels):
    return detector.detect(PreparedImage(Image(pixels)))


def assert_equals_opencv(pixels, threshold):
    ours = candidates(Fast(threshold=threshold), pixels)
    theirs = cv2.FastFeatureDetector_create(threshold).detect(pixels)
    assert np.c_[ours.xy, ours.scores].tolist() == [[*point.pt, point.response] for point in theirs]


@given(height=st.integers(2, 40), width=st.integers(4, 200), threshold=st.integers(1, 120))
def test_fast_equals_opencv_on_noise(height, width, threshold):
    pixels = np.random.default_rng([height, width]).integers(0, 256, (height, width), np.uint8)
    pixels[:2, :2], pixels[:2, 2:4] = 0, 255  # well exposed, however small
    assert_equals_opencv(pixels, threshold)


def test_fast_equals_opencv_across_strips(camera):
    assert_equals_opencv(np.tile(camera, (3, 2)), 10)


def test_fast_finds_only_corners_of_scikit_image(camera):
    x, y = candidates(Fast(threshold=20), camera).xy.astype(int).T
    assert len(x) > 1000
    assert skimage.feature.corner_fast(camera.astype(float), 9, 20)[y, x].all()


def test_the_densest_corners_fit():
    pixels = np.zeros((1100, 1023), np.uint8)
    pixels[::4, ::4] = pixels[1::4, 2::4] = 255
    assert len(candidates(Fast(), pixels)) == np.count_nonzero(pixels[3:-3, 3:-3])


def test_a_dark_picture_keeps_its_corners(camera):
    assert len(candidates(Orb(), camera // 8)) > 0.9 * len(candidates(Orb(), camera))


def test_orb_ranks_by_harris(camera):
    found = candidates(Orb(levels=1), camera)
    x, y = np.rint(found.xy).astype(int).T
    harris = cv2.cornerHarris(camera, 7, 3, 0.04)[y, x]
    clear = harris > 1e-6
    assert clear.sum() > 500
    np.testing.assert_allclose(found.scores[clear], harris[clear] ** 0.25 / 2, rtol=2e-3)


@pytest.mark.parametrize(("ours", "theirs"), [(Orb, cv2.ORB_create), (Brisk, cv2.xfeatures2d.BRISK_create)])
def test_opencvs_corners_are_among_ours(camera, ours, theirs):
    points = cv2.KeyPoint_convert(theirs().detect(camera))
    distances = KDTree(candidates(ours(), camera).xy).query(points)[0]
    assert np.median(distances) < 1
    assert np.mean(distances < 3) > 0.9


@pytest.mark.parametrize("detector", [Orb(), Brisk()])
def test_a_spot_is_found_between_pixels(detector):
    for x, y in [(30.3, 29.8), (31.6, 30.25)]:
        found = candidates(detector, np.uint8(250 * blob((61, 64), x, y, 1.5)))
        assert np.hypot(*(found.xy[found.scores.argmax()] - (x, y))) < 0.25


def test_brisks_scale_grows_with_a_spot_even_between_layers():
    sigmas = np.geomspace(2.5, 5.5, 8)
    found = [candidates(Brisk(), np.uint8(250 * blob((301, 301), 150.2, 148.7, sigma))) for sigma in sigmas]
    scales = np.array([spot.scales.item() for spot in found])
    assert (np.diff(scales) > 0).all()
    np.testing.assert_allclose(scales / sigmas, 1.6, rtol=0.2)


@pytest.mark.parametrize("refiner", [Centroid(), LongPairs(), SymmetricPairs()])
def test_frames_turn_up_a_slope_and_keep_their_shape(refiner):
    rows, columns = np.indices((101, 101))
    start = tp.Keypoints.from_points([[50, 50]] * 3, scales=[1, 2, 3], angles=[0, 1, -2])
    for angle in np.arange(-3, 3.1, 0.7):
        found = refiner.refine(PreparedImage(Image(columns * np.cos(angle) + rows * np.sin(angle))), start)
        np.testing.assert_allclose(found.angles, angle, atol=0.03)
        np.testing.assert_allclose(found.scales, start.scales, rtol=1e-5)
    flat = refiner.refine(PreparedImage(Image(np.ones((101, 101)))), start)
    np.testing.assert_array_equal(flat.frames, start.frames)


def test_the_centroid_is_scikit_images(camera):
    found = tp.detect(camera, "fast", max_features=300)
    found = found[((found.xy > 16) & (found.xy < 495)).all(1)]
    disc = np.hypot(*np.indices((31, 31)) - 15) <= 15
    smooth = ndimage.gaussian_filter(camera.astype(float), 0.5)
    theirs = skimage.feature.corner_orientations(smooth, found.xy[:, ::-1].astype(np.intp), disc)
    assert np.median(np.abs(np.angle(np.exp(1j * (found.angles - theirs))))) < np.radians(3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Fast, {"threshold": 0}),
        (Fast, {"threshold": 255}),
        (Orb, {"threshold": 0.1}),
        (Orb, {"levels": 0}),
        (Brisk, {"octaves": 99}),
    ],
)
def test_bad_options_are_refused(kind, options):
    with pytest.raises(tp.TiepointError, match=next(iter(options))):
        kind(**options)
