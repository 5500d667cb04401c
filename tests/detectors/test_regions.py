import cv2
import numpy as np
import pytest
import skimage.data
from scenes import turn
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.stats import chi2

import tiepoint as tp
from tiepoint.detectors.blocks.regions import ellipses
from tiepoint.detectors.mscr import Mscr, _quantiles
from tiepoint.detectors.mser import Mser
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels

CENTRES = np.array([(50.3, 60.7), (140.6, 55.2)])
AXES = [turn(30) @ np.diag([30, 14]), turn(-70) @ np.diag([22, 18])]


def two_ellipses(ground, first, second):
    points = np.indices((120, 200)).transpose(1, 2, 0)[..., ::-1]
    inside = [
        np.linalg.norm((points - c) @ np.linalg.inv(a).T, axis=2) < 1
        for c, a in zip(CENTRES, AXES, strict=True)
    ]
    return np.uint8([ground, first, second])[inside[0] + 2 * inside[1]]


def as_seen_by_opencv(image):
    regions = [np.int64(region).T for region in cv2.MSER_create().detectRegions(image)[0]]
    inside = [
        (x, y) for x, y in regions if min(x.min(), y.min()) > 2 and max(x.max(), y.max()) < len(image) - 3
    ]
    xy, frames, _ = ellipses(np.array([(len(x), x.sum(), y.sum(), x @ x, x @ y, y @ y) for x, y in inside]))
    return tp.Keypoints(xy, frames, np.ones(len(xy)))


def test_mser_gives_a_dark_and_a_bright_ellipse_their_own_frames():
    found = tp.detect(two_ellipses(120, 10, 240), Mser(upright=True))
    found = found[np.argsort(found.xy[:, 0])]
    np.testing.assert_allclose(found.xy, CENTRES, atol=0.1)
    for frame, axes in zip(found.frames, AXES, strict=True):
        np.testing.assert_allclose(frame @ frame.T, axes @ axes.T / 2, rtol=0.02, atol=1)
        assert frame[0, 1] == 0


@pytest.mark.parametrize("colours", [((200, 60, 60), (60, 131, 60), (60, 100, 222)), (120, 10, 240)])
@pytest.mark.parametrize(("blur", "slack"), [(0, 0.1), (0.7, 2)])
def test_mscr_finds_ellipses_of_any_colour(colours, blur, slack):
    image = two_ellipses(*colours)
    found = tp.detect(image, Mscr(blur=blur, upright=True), max_features=2, spread=0)
    found = found[np.argsort(found.xy[:, 0])]
    np.testing.assert_allclose(found.xy, CENTRES, atol=0.2)
    np.testing.assert_allclose(found.scales, [np.sqrt(np.linalg.det(axes) / 2) for axes in AXES], atol=slack)


def test_only_mscr_finds_a_region_between_a_darker_and_a_brighter_one():
    image = np.zeros((80, 100), np.uint8)
    image[:, 50:], image[25:55, 35:65] = 255, 128
    assert len(tp.detect(image, "mser")) == 0
    np.testing.assert_allclose(tp.detect(image, "mscr").xy[0], (49.5, 39.5), atol=0.5)


def test_mser_ranks_a_sharp_outline_over_a_soft_one():
    image = np.zeros((80, 160))
    image[25:55, 25:55] = image[25:55, 105:135] = 1
    image = np.hstack(
        [ndimage.gaussian_filter(image[:, :80], 3), ndimage.gaussian_filter(image[:, 80:], 0.7)]
    )
    found = tp.detect(image, "mser", spread=0)
    assert found.xy[0, 0] > 80 > found.xy[:, 0].min()


def test_the_negative_has_the_same_mser(camera):
    plain, negative = (tp.detect(image, Mser(upright=True)) for image in (camera, 255 - camera))
    assert len(plain) == len(negative) > 300
    assert KDTree(plain.xy).query(negative.xy)[0].max() < 1e-3


@pytest.mark.parametrize("kind", [Mser, Mscr])
def test_areas_keep_to_their_limits_and_nested_regions_differ(kind, camera):
    detector = kind(min_area=100, max_area=900, diversity=0.4)
    for part in detector.regions(PreparedImage(tp.Image(camera))):
        _, start, stop = part.extents.T
        areas = stop - start
        assert len(areas) > 20 and areas.min() >= 100 and areas.max() <= 900
        inner, outer = np.nonzero(
            (start[:, None] >= start) & (stop[:, None] <= stop) & (areas[:, None] < areas)
        )
        assert (areas[inner] / areas[outer]).max() <= 0.6


@pytest.mark.parametrize(("kind", "share"), [(Mser, 0.8), (Mscr, 0.6)])
def test_most_of_opencvs_regions_are_found(kind, share):
    colour = skimage.data.astronaut()[:320, :320]
    image = colour if kind is Mscr else cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    theirs, ours = as_seen_by_opencv(image), tp.detect(image, kind(upright=True))
    distances, _ = KDTree(np.c_[ours.xy, ours.scales]).query(np.c_[theirs.xy, theirs.scales])
    assert len(theirs) > 50
    assert np.mean(distances < 0.3 * theirs.scales) > share


def test_mscr_reads_colour_of_any_depth_and_sign():
    colour = skimage.data.astronaut()[:200, :200]
    plain = tp.detect(colour, Mscr(upright=True), max_features=60)
    for other in (
        colour * np.uint16(257),
        colour / 128 - 1,
        np.dstack([colour, np.full((200, 200), 255, np.uint8)]),
    ):
        found = tp.detect(other, Mscr(upright=True))
        assert np.mean(KDTree(found.xy).query(plain.xy)[0] < 0.1) > 0.9


def test_mscr_judges_colour_and_black_by_the_whole_image_and_not_by_its_strips(monkeypatch):
    image = skimage.data.astronaut()[:121, :150] / 128
    image[:40], image[-2:, :9], image[60:70, 20:50] = image[:40, :, :1], -0.2, np.nan
    whole = tp.detect(image, "mscr")
    monkeypatch.setattr("tiepoint.detectors.mscr._STRIP_PIXELS", 300)
    assert len(whole) > 10
    np.testing.assert_array_equal(tp.detect(image, "mscr").frames, whole.frames)


@pytest.mark.parametrize("name", ["mser", "mscr"])
def test_a_tree_that_the_machine_cannot_hold_is_refused(name, camera, monkeypatch):
    monkeypatch.setattr("tiepoint.core.memory_limit.usable_bytes", lambda: 25 * camera.size)
    with pytest.raises(tp.TiepointError, match=f"{name} on 512 × 512 pixels needs"):
        tp.detect(camera, name)


@pytest.mark.parametrize("channels", [1, 3])
def test_mscr_steps_at_the_quantiles_of_chi_squared(channels):
    _, thresholds = _quantiles(channels)
    np.testing.assert_allclose(chi2.cdf(thresholds * channels, channels), np.arange(201) / 200, atol=5e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Mser, {"delta": 0}),
        (Mser, {"delta": 300}),
        (Mser, {"min_area": 1}),
        (Mser, {"max_area": 10}),
        (Mser, {"diversity": 2}),
        (Mscr, {"growth": 0.5}),
        (Mscr, {"blur": -1}),
    ],
)
def test_bad_options_are_named(kind, options):
    with pytest.raises(tp.TiepointError, match=next(iter(options))):
        kind(**options)
