"""Conversions to OpenCV's types, and the stand-ins for its SIFT and matcher, against OpenCV itself."""

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from scenes import blob
from scipy.spatial import KDTree

import tiepoint as tp
import tiepoint.opencv as fast


def table(keypoints):
    return np.array([(*k.pt, k.size, k.angle, k.response) for k in keypoints]).reshape(-1, 5)


def partners(a, b):
    """Rows of two tables with one place and one direction."""
    a, b = (np.c_[x[:, :2], np.cos(np.radians(x[:, 3])), np.sin(np.radians(x[:, 3]))] for x in (a, b))
    gaps, nearest = KDTree(b).query(a)
    return np.flatnonzero(gaps < 0.7), nearest[gaps < 0.7]


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def plain(matches):
    return [
        plain(m)
        if isinstance(m, tuple)
        else (m.queryIdx, m.trainIdx, m.imgIdx, pytest.approx(m.distance, 1e-5))
        for m in matches
    ]


@pytest.mark.parametrize("contrast", [1, 0.4])
def test_sift_agrees_with_opencv_on_every_field(camera, contrast):
    image = (camera * contrast).astype(np.uint8)  # the threshold is absolute, so a dim image has fewer
    theirs, their_rows = cv2.SIFT_create(enable_precise_upscale=True).detectAndCompute(image, None)
    ours, our_rows = fast.SIFT_create().detectAndCompute(image, None)
    assert 0.9 < len(ours) / len(theirs) < 2
    assert (our_rows.dtype, our_rows.shape) == (np.float32, (len(ours), 128))
    i, j = partners(table(theirs), table(ours))
    a, b = table(theirs)[i], table(ours)[j]
    assert len(i) > 0.6 * len(theirs)
    assert abs(np.median(b[:, :2] - a[:, :2], axis=0)).max() < 0.02
    assert np.median(b[:, 2] / a[:, 2]) == pytest.approx(1, abs=0.02)
    assert abs(np.median(b[:, 3] - a[:, 3])) < 1
    assert np.median(b[:, 4] / a[:, 4]) == pytest.approx(1, abs=0.1)
    assert np.median(cosines(their_rows[i], our_rows[j])) > 0.93


def test_either_library_describes_the_others_keypoints(camera):
    for detector in (cv2.SIFT_create(), fast.SIFT_create()):
        keypoints = detector.detect(camera)
        rows = [library.SIFT_create().compute(camera, keypoints)[1] for library in (cv2, fast)]
        assert np.percentile(cosines(*rows), 10) > 0.88


def test_the_packed_octave_is_opencvs_own(camera):
    theirs = cv2.SIFT_create().detect(camera)
    ours = tp.to_opencv(tp.from_opencv(theirs))
    assert np.allclose(table(ours), table(theirs), atol=1e-3)
    a, b = (np.array([k.octave for k in keypoints]) for keypoints in (theirs, ours))
    assert np.array_equal(a & 0xFFFF, b & 0xFFFF)
    assert abs((a >> 16) - (b >> 16)).max() <= 1


def test_a_clockwise_quarter_turn_adds_ninety_degrees(camera):
    before, after = (
        table(tp.to_opencv(tp.detect(x, max_features=300))) for x in (camera, np.rot90(camera, -1))
    )
    turned = np.c_[len(camera) - 1 - before[:, 1], before[:, 0], before[:, 2], before[:, 3] + 90]
    assert len(partners(turned, after)[0]) > 200


def test_a_blob_is_found_where_it_is():
    keypoint = fast.SIFT_create(1).detect((255 * blob((120, 128), 64, 60, 3)).astype(np.uint8))[0]
    assert keypoint.pt == pytest.approx((64, 60), abs=0.05)


def test_the_usual_program_runs_on_the_one_import():
    cv = fast
    a = cv.cvtColor(skimage.data.astronaut(), cv.COLOR_RGB2BGR)
    truth = cv.getRotationMatrix2D((256, 256), 35, 0.8)
    b = cv.warpAffine(a, truth, (512, 512))
    (ka, da), (kb, db) = (cv.SIFT.create().detectAndCompute(x, None) for x in (a, b))
    good = [m for m, n in cv.BFMatcher().knnMatch(da, db, k=2) if m.distance < 0.75 * n.distance]
    points = np.float32([(ka[m.queryIdx].pt, kb[m.trainIdx].pt) for m in good])
    found, _ = cv.estimateAffinePartial2D(points[:, 0].copy(), points[:, 1].copy(), method=cv.RANSAC)
    assert np.allclose(found, truth, atol=0.1)
    assert cv.drawMatches(a, ka, b, kb, good, None).shape == (512, 1024, 3)
    assert np.array_equal(da, cv.SIFT_create().detectAndCompute(cv.cvtColor(a, cv.COLOR_BGR2GRAY), None)[1])
    assert cv.__version__ == cv2.__version__


def test_sift_honours_its_options(camera):
    mask = np.zeros_like(camera)
    mask[350:] = 255
    sift = fast.SIFT_create(nfeatures=100)
    found = table(sift.detect(camera, mask))
    assert len(found) == 100 and found[:, 1].min() >= 349.5
    assert np.all(np.diff(found[:, 4]) <= 0)
    sift.setNFeatures(0)
    sift.setContrastThreshold(0.12)
    assert table(sift.detect(camera))[:, 4].min() == pytest.approx(0.04, abs=0.001)
    assert (
        fast.SIFT_create(0, 3, 0.04, 10, 1.6, descriptorType=cv2.CV_8U)
        .detectAndCompute(camera, None)[1]
        .dtype
        == np.uint8
    )
    assert len(sift.detect(camera.astype(np.uint16) * 16)) > 100
    keypoints, rows = sift.compute([camera, camera], sift.detect([camera, camera]))
    assert len(keypoints) == 2 and np.array_equal(*rows)


def test_another_scale_space_is_left_to_opencv(camera):
    theirs, ours = (
        library.SIFT_create(nOctaveLayers=5).detect(camera[:200, :200]) for library in (cv2, fast)
    )
    assert np.array_equal(table(theirs), table(ours))
    with pytest.raises(cv2.error):
        fast.SIFT_create().detectAndCompute(None, None)


def test_a_blank_image_passes_through():
    keypoints, rows = fast.SIFT_create().detectAndCompute(np.zeros((64, 64), np.uint8), None)
    assert keypoints == () and rows.shape == (0, 128)
    assert not fast.BFMatcher().knnMatch(rows, rows, k=2)
    assert len(tp.from_opencv(keypoints, rows)) == len(tp.matches_from_opencv([])) == 0


@given(
    st.sampled_from([(4, "whole"), (4, "real"), (4, "bytes"), (5, "whole"), (6, "bytes"), (2, "real")]),
    st.sampled_from([1, 2, 3, 70]),
    st.sampled_from([1, 2, 5, 90]),
    st.booleans(),
)
def test_the_matcher_gives_what_opencvs_gives(kind, count_a, count_b, mutual):
    (norm, numbers), rng = kind, np.random.default_rng(count_a + count_b)
    a, b = (rng.integers(0, 3, (n, 8)) * 100 for n in (count_a, count_b))  # with many ties
    a, b = (x + rng.random(x.shape) * (numbers == "real") for x in (a, b))
    a, b = (x.astype(np.uint8 if numbers == "bytes" else np.float32) for x in (a, b))
    theirs, ours = cv2.BFMatcher(norm, crossCheck=mutual), fast.BFMatcher_create(norm, crossCheck=mutual)
    assert plain(ours.match(a, b)) == plain(theirs.match(a, b))
    for k in [1] if mutual else [1, 2, 3]:
        for compact in (False, True):
            found = ours.knnMatch(a, b, k, compactResult=compact)
            assert plain(found) == plain(theirs.knnMatch(a, b, k, compactResult=compact))


def test_masks_and_collections_reach_opencvs_matcher():
    a, b = np.random.default_rng(0).random((2, 9, 4), np.float32)
    matcher = fast.BFMatcher()
    assert [m.trainIdx for m in matcher.match(a, b, np.eye(9, dtype=np.uint8))] == list(range(9))
    matcher.add([b, a])
    assert [m[0].imgIdx for m in matcher.knnMatch(a, 2)] == [1] * 9


@pytest.mark.parametrize(("make", "span"), [(cv2.SIFT_create, 2), (cv2.ORB_create, 16)])
def test_opencvs_features_match_here(camera, make, span):
    a, b = (tp.from_opencv(*make().detectAndCompute(x, None)) for x in (camera, np.rot90(camera)))
    assert (a.descriptors.dtype, a.metric) == (np.uint8, "l2" if span == 2 else "hamming")
    assert np.allclose(tp.match(a, b).matrix[:2, :2], [[0, 1], [-1, 0]], atol=0.02)
    matches = tp.match_descriptors(a, b, ratio=1)
    theirs = cv2.BFMatcher(cv2.NORM_L2 if span == 2 else cv2.NORM_HAMMING, True).match(
        tp.to_opencv(a)[1], tp.to_opencv(b)[1]
    )
    assert np.array_equal(tp.matches_from_opencv(theirs).indices, matches.indices)
    assert [(m.queryIdx, m.trainIdx) for m in tp.to_opencv(matches)] == [m[:2] for m in plain(theirs)]


@pytest.mark.parametrize(
    ("detector", "span"),
    [
        (cv2.SIFT_create(), 2),
        (fast.SIFT_create(), 2),
        (cv2.ORB_create(), 16),
        (cv2.ORB_create(nlevels=1), 16),
        (cv2.ORB_create(scaleFactor=1.5, patchSize=21), 16),
        (cv2.xfeatures2d.AKAZE_create(), 3),
        (cv2.xfeatures2d.KAZE_create(), 2),
        (cv2.xfeatures2d.BRISK_create(), 2),
        (cv2.FastFeatureDetector_create(), 2),
    ],
)
def test_the_scale_follows_the_detector(camera, detector, span):
    keypoints = detector.detect(camera[100:356, 100:356])
    for some in (keypoints, keypoints[:1]) if keypoints[0].size != 21 else (keypoints,):
        assert np.allclose(tp.from_opencv(some).scales, table(some)[:, 2] / span)
    assert np.allclose(tp.from_opencv(keypoints, span=5).scales, table(keypoints)[:, 2] / 5)


def test_a_stated_norm_gives_opencvs_distances(camera):
    orb = cv2.ORB_create(50, WTA_K=4)
    keypoints, rows = orb.detectAndCompute(camera, None)
    ours = tp.from_opencv(keypoints, rows, norm=orb.defaultNorm()).descriptors
    expected = [cv2.norm(rows[0], row, cv2.NORM_HAMMING2) for row in rows]
    assert (np.bitwise_count(ours ^ ours[0]).sum(1) / 2).tolist() == expected
    assert tp.from_opencv(keypoints, rows, norm=cv2.NORM_L2).metric == "l2"
    assert tp.from_opencv(keypoints, np.tile(rows, 4), norm=cv2.NORM_HAMMING).metric == "hamming"
    with pytest.raises(tp.TiepointError, match="norm must be"):
        tp.from_opencv(keypoints, rows, norm=cv2.NORM_L1)


def test_thresholds_mean_what_they_do_in_opencv_at_any_value(camera):
    def counts(library):
        options = [(-10000, -10000), (0, 0), (0, 10), (0, 0.1), (0.04, 10), (0.04, 1)]
        return np.array(
            [len(library.SIFT_create(0, 3, *x).detect(camera[100:356, 100:356])) for x in options]
        )

    for none, zero, ten, tenth, usual, one in (theirs := counts(cv2), ours := counts(fast)):
        assert none == zero > ten == tenth > usual > one == 0
    assert 0.9 < ours[0] / theirs[0] < 2
    assert len(fast.SIFT_create(300, contrastThreshold=-10000, edgeThreshold=-10000).detect(camera)) == 300
    assert not fast.SIFT_create(0, 3, -10000, -10000).detect(np.zeros((64, 64), np.uint8))


def test_describing_no_keypoints_gives_what_opencv_gives(camera):
    theirs, ours = (library.SIFT_create().compute(camera, None) for library in (cv2, fast))
    assert (ours[0], ours[1].shape, ours[1].dtype) == (theirs[0], theirs[1].shape, theirs[1].dtype)
