import cv2
import numpy as np
import pytest
import skimage.feature
from scenes import checkerboard, texture, turn
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import erf

import tiepoint as tp
from tiepoint.detectors.blocks.peaks import find_peaks
from tiepoint.imaging.blur import gaussian_taps
from tiepoint.imaging.octaves import Octave
from tiepoint.imaging.scale_space import OctaveTile, PreparedImage

pytestmark = pytest.mark.kernels
BOTH = [tp.Harris, tp.ShiTomasi]


def edges(centre, degrees):
    """Two soft edges, from -1 to 1, that cross at a right angle."""
    offsets = np.indices((64, 64))[::-1].T - centre
    return erf(offsets @ turn(degrees) / 0.7).T


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("scale", [2, 5])
def test_each_crossing_of_a_checkerboard_is_found_once_and_between_the_pixels(kind, scale):
    found = tp.detect(checkerboard(80, 20), kind(scale=scale, upright=True))
    truth = [(x, y) for x in (19.5, 39.5, 59.5) for y in (19.5, 39.5, 59.5)]
    assert len(found) == 9
    assert KDTree(found.xy).query(truth)[0].max() < 0.01
    np.testing.assert_allclose(found.scales, scale)


@pytest.mark.parametrize("seed", range(4))
def test_a_turned_crossing_is_found_where_it_is(seed):
    rng = np.random.default_rng(seed)
    centre = 30 + rng.random(2)
    best = tp.detect(edges(centre, 90 * rng.random()).prod(0), tp.Harris(scale=5), max_features=1)
    assert np.hypot(*(best.xy[0] - centre)) < 0.1


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("degrees", [0, 30, 115])
def test_a_corner_is_found_just_inside_its_tip_and_scores_its_contrast(kind, degrees):
    best = tp.detect((edges((30.3, 31.6), degrees) + 1).prod(0), kind(), max_features=1)
    np.testing.assert_allclose((best.xy[0] - (30.3, 31.6)) @ turn(degrees), 0.9, atol=0.3)
    assert best.scores[0] == pytest.approx(0.8, abs=0.15)


def test_an_edge_is_no_corner():
    assert not len(tp.detect(edges((30.3, 31.6), 0)[0], "shi-tomasi"))
    found = tp.detect(edges((30.3, 31.6), 25)[0], "harris")
    assert not len(found)


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("scale", [2, 2.4])
def test_the_peaks_are_those_of_the_plain_formula_across_tiles(kind, scale):
    space = PreparedImage(tp.Image(texture((210, 550))))
    side = np.array([6, 4, 1]) / 16 if scale == 2 else gaussian_taps(scale / 2)
    window, stencil = np.r_[side[:0:-1], side], np.outer([1, 4, 1], [-1.0, 0, 1])
    gx, gy = (
        ndimage.correlate(np.pad(space.grey.astype(float), 8, "reflect"), k) for k in (stencil, stencil.T)
    )
    xx, xy, yy = (
        ndimage.correlate(p, np.outer(window, window))[8:-8, 8:-8] for p in (gx * gx, gx * gy, gy * gy)
    )
    response = (
        xx * yy - xy**2 - 0.04 * (xx + yy) ** 2 if kind is tp.Harris else xx + yy - np.hypot(xx - yy, 2 * xy)
    )
    peaks = (response == ndimage.maximum_filter(response, 3)) & (response > 1e-7)
    truth = np.argwhere(peaks[3:-3, 3:-3])[:, ::-1] + 3
    found = kind(scale=scale, contrast=0).detect(space)
    assert len(found) == pytest.approx(len(truth), abs=3)
    assert (KDTree(found.xy).query(truth, p=np.inf)[0] >= 1).sum() <= 3


def test_the_top_of_a_slanted_quadric_is_exact():
    y, x = np.indices((48, 64)) - np.array([16 + 9.7, 16 + 12.2])[:, None, None]
    plane = np.float32(5 - x * x - 0.8 * x * y - 0.5 * y * y)
    found = find_peaks(OctaveTile(Octave(24, 16, 1, 0, 1), 0, 0, 24, 16, plane[None], 16), plane, 0.0)
    np.testing.assert_allclose(found, [[12.2], [9.7], [5]], atol=1e-3)


@pytest.mark.parametrize("name", ["harris", "shi-tomasi"])
def test_the_strongest_are_those_of_opencv_and_scikit_image(camera, name):
    ours = KDTree(
        tp.detect(camera, tp.methods().detectors[name](upright=True), max_features=400, spread=0).xy
    )
    theirs = cv2.goodFeaturesToTrack(camera, 200, 1e-4, 1, useHarrisDetector=name == "harris")[:, 0]
    assert (ours.query(theirs)[0] < 1.5).mean() > 0.75  # its window is a 3×3 box
    measure = skimage.feature.corner_harris if name == "harris" else skimage.feature.corner_shi_tomasi
    theirs = skimage.feature.peak_local_max(measure(camera / 255), exclude_border=4, num_peaks=200)[:, ::-1]
    assert (ours.query(theirs)[0] < 1).mean() > 0.9


@pytest.mark.parametrize("options", [{"scale": 0.5}, {"scale": 100}, {"contrast": -1}, {"alpha": 0.3}])
def test_bad_options_are_refused(options):
    with pytest.raises(tp.TiepointError, match=next(iter(options))):
        tp.Harris(**options)


@pytest.mark.parametrize("scale", [1, 2, 3.3, 5])
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 2), (7, 7), (33, 129)])
def test_any_window_suits_any_image(scale, shape):
    image = np.random.default_rng(0).random(shape)
    found = tp.detect(image, tp.ShiTomasi(scale=scale, contrast=0, upright=True))
    assert ((found.xy > 1) & (found.xy < np.subtract(shape[::-1], 2))).all()
