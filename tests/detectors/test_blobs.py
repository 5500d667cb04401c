"""The detectors that choose a scale: by the Laplacian, by the Hessian, and SURF."""

import cv2
import numpy as np
import pytest
import skimage.feature
from hypothesis import given
from hypothesis import strategies as st
from scenes import blob, texture
from scipy import ndimage
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.detectors.blocks.duplicates import ALIKE, NEAR, distinct

pytestmark = pytest.mark.kernels
NAMES = ["log", "hessian", "hessian-laplace", "harris-laplace", "surf"]


def detect(image, name, count=10**6, **options):
    return tp.detect(
        image, tp.methods().detectors[name](upright=True, **options), max_features=count, spread=0
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("sigma", [2.5, 3, 4.3, 6, 9])
@pytest.mark.parametrize(("sign", "centre"), [(1, (64.3, 59.6)), (-1, (63.5, 60.5))])
def test_a_blob_is_found_once_at_its_place_and_size(name, sigma, sign, centre):
    found = detect(sign * blob((128, 141), *centre, sigma), name)
    distances = np.hypot(*(found.xy - centre).T)
    assert distances[0] < 0.03 * sigma
    assert found.scales[0] == pytest.approx(sigma, rel=0.06)
    assert (distances < sigma / 2).sum() == 1


@pytest.mark.parametrize("name", NAMES[:3])
@pytest.mark.parametrize("radius", [4, 7, 12])
def test_a_disc_has_the_scale_of_its_radius_over_root_two(name, radius):
    disc = (radius + 0.5 - np.hypot(*(np.indices((101, 101)) - 50))).clip(0, 1)
    best = detect(disc, name, 1)
    assert np.hypot(*(best.xy[0] - 50)) < 0.1
    assert best.scales[0] == pytest.approx(radius / np.sqrt(2), rel=0.04)


@pytest.mark.parametrize("name", NAMES)
def test_contrast_is_the_height_of_the_faintest_blob(name):
    image = blob((100, 200), 50, 50, 5) + 0.2 * blob((100, 200), 150, 50, 5)
    for contrast, kept in [(0.1, True), (0.25, False)]:
        assert (np.hypot(*(detect(image, name, contrast=contrast).xy - (150, 50)).T) < 1).any() == kept


@pytest.mark.parametrize("name", ["hessian", "hessian-laplace", "surf"])
def test_a_saddle_is_no_blob(name):
    y, x = np.indices((101, 101)) - 50
    found = detect(x * y * blob((101, 101), 50, 50, 6), name)
    assert np.hypot(*(found.xy - 50).T).min() > 5


@pytest.mark.parametrize("name", NAMES)
def test_tiles_leave_no_trace(name):
    image = texture((300, 700))
    image[100:102, 300:302], image[102:104, 300:302] = -0.1, 1.1  # both crops span the same range
    whole, part = detect(image, name), detect(image[64:, 128:], name)
    inner = whole[(whole.xy > (128 + 60, 64 + 60)).all(1) & (whole.scales < 4)]
    assert len(inner) > 100
    assert KDTree(part.xy + np.array([128, 64])).query(inner.xy)[0].max() < 1e-2


def test_the_laplacian_finds_the_bright_blobs_of_scikit_image(camera):
    image = camera[60:260, 150:350] / 255
    theirs = skimage.feature.blob_log(image, 1.6, 8, 15, 0.1, overlap=1, log_scale=True)
    theirs = theirs[(abs(theirs[:, :2] - 100) < 80).all(1) & (theirs[:, 2] > 1.7) & (theirs[:, 2] < 7.9)]
    ours = detect(image, "log", edge=1000)
    distances, rows = KDTree(ours.xy).query(theirs[:, 1::-1])
    assert (distances < 1.5).mean() > 0.7
    assert np.median(ours.scales[rows] / theirs[:, 2]) == pytest.approx(1, abs=0.06)


def test_the_hessian_peaks_where_that_of_scipy_does(camera):
    image = camera[60:260, 150:350] / 255
    found = detect(image, "hessian", 60)
    found, hits = found[(found.scales > 2) & (found.scales < 6)], []
    for (x, y), sigma in zip(found.xy, found.scales, strict=True):
        xx, xy, yy = (ndimage.gaussian_filter(image, sigma, order=(k, 2 - k), truncate=5) for k in range(3))
        peaks = skimage.feature.peak_local_max(xx * yy - xy**2, threshold_abs=0)
        hits.append(np.hypot(*(peaks - (y, x)).T).min() < 1)
    assert len(hits) > 15
    assert np.mean(hits) > 0.85


def test_harris_laplace_finds_many_of_opencvs_points(camera):
    theirs = cv2.xfeatures2d.HarrisLaplaceFeatureDetector_create().detect(camera)
    sigmas = np.array([point.size for point in theirs]) / 6
    distances = KDTree(detect(camera, "harris-laplace").xy).query([point.pt for point in theirs])[0]
    assert (distances < np.maximum(sigmas, 1.5)).mean() > 0.4


@given(st.integers(0, 2**32), st.integers(0, 200))
def test_of_twins_only_the_stronger_stays(seed, count):
    rows = np.float32(np.random.default_rng(seed).uniform((0, 0, 1, 0.1), (20, 20, 4, 1), (count, 4)))
    scales, scores = rows[:, 2], rows[:, 3] * np.sqrt(rows[:, 2])
    smaller, larger = np.minimum.outer(scales, scales), np.maximum.outer(scales, scales)
    near = np.linalg.norm(rows[:, None, :2] - rows[:, :2], axis=2) < NEAR * smaller
    beaten = (near & (larger < ALIKE * smaller) & (scores > scores[:, None])).any(1)
    np.testing.assert_array_equal(np.sort(distinct([rows]).scores), np.sort(scores[~beaten]))
