import json
import pickle

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import pytest
import skimage.data
from scenes import about_centre, photograph, texture, transfer, turn

import tiepoint as tp
from tiepoint.geometry.errors import pixel_errors


def errors(found, matrix):
    return np.hypot(*(transfer(matrix, found.points_a) - found.points_b).T)


@pytest.mark.parametrize("method", ["dog+tienet", "rootsift"])
@pytest.mark.parametrize("degrees", [37, 90, 180])
def test_a_turned_and_scaled_view_is_recovered(camera, degrees, method):
    matrix = about_centre(camera, 0.8 * turn(degrees))
    found = tp.match(camera, photograph(camera, matrix), method=method, max_features=2000)
    assert (found.model, found.tried) == ("homography", ("plain",))
    assert len(found.points_a) > 500
    assert np.median(errors(found, matrix)) < 0.06
    corners = np.array([(0, 0), (511, 0), (0, 511), (511, 511)])
    assert abs(transfer(found.matrix, corners) - transfer(matrix, corners)).max() < 0.1


def test_a_stereo_pair_agrees_with_its_measured_disparities():
    left, right, disparity = skimage.data.stereo_motorcycle()
    found = tp.match(left, right)
    assert (found.model, found.scene) == ("fundamental", "general")
    (x, y), shift = np.rint(found.points_a).astype(int).T, found.points_a - found.points_b
    off = abs(shift[:, 0] - disparity[y, x])[np.isfinite(disparity[y, x])]
    assert len(off) > 2000
    assert np.median(off) < 0.2
    assert (off < 3).mean() > 0.9


@pytest.mark.kernels
def test_the_result_ties_points_to_keypoints(camera):
    found = tp.match(camera[:200, :200], camera[30:230, 20:220])
    i, j = found.matches[found.inliers].T
    np.testing.assert_array_equal(found.points_a, found.keypoints_a.xy[i])
    assert np.median(np.hypot(*(found.points_b - found.keypoints_b.xy[j]).T)) < 0.1
    assert len(np.unique(np.c_[found.points_a, found.points_b], axis=0)) == len(i)
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


def test_features_are_matched_as_they_are(camera):
    a, b = tp.extract(camera), tp.extract(photograph(camera, about_centre(camera, turn(20))))
    found = tp.match(a, b, effort="max")
    assert found.tried == ("plain",)
    np.testing.assert_array_equal(found.points_b, b.keypoints.xy[found.matches[found.inliers, 1]])
    assert len(tp.match(a, b, filters=()).points_a) > 500


def test_a_steep_view_is_solved_by_trying_harder():
    image = skimage.data.astronaut()[..., 1]
    matrix = about_centre(image, turn(25) @ np.diag([1 / 6, 1]) @ turn(50))
    steep = photograph(image, matrix)
    assert tp.match(image, steep, effort="fast", max_features=2000).significance < 10
    found = tp.match(image, steep, max_features=2000)
    assert "mild tilts" in found.tried
    assert len(found.points_a) > 50
    assert np.median(errors(found, matrix)) < 0.5


def test_a_negative_is_solved_by_trying_harder(camera):
    matrix = about_centre(camera, turn(70))
    found = tp.match(camera, 255 - photograph(camera, matrix), model="similarity", max_features=1500)
    assert len(found.tried) > 1
    assert len(found.points_a) > 100
    np.testing.assert_allclose(found.matrix, matrix, atol=0.05)


def test_effort_and_threads(camera, set_threads):
    a, b, results = camera[:300, :300], camera[50:350, 40:340], []
    for count in (1, 2, 8):
        set_threads(count)
        results.append(tp.match(a, b, effort="max", max_features=600))
    assert {"upright", "mild tilts", "steep tilts", "inverted contrast", "aimed tilts"} < set(
        results[0].tried
    )
    for other in results[1:]:
        for name in ("matrix", "points_a", "points_b", "matches", "inliers"):
            np.testing.assert_array_equal(getattr(other, name), getattr(results[0], name))


def test_masks_hold_through_every_attempt(camera):
    left = np.arange(512) < np.full((512, 1), 256)
    for image in (camera, tp.extract(camera)):
        found = tp.match(image, camera, masks=(left, left.T), effort="max", max_features=1000)
        assert found
        assert found.keypoints_a.xy[:, 0].max() < 256
        assert found.keypoints_b.xy[:, 1].max() < 256


@pytest.mark.parametrize("model", ["auto", "similarity", "homography", "fundamental"])
def test_unrelated_pictures_are_refused_with_a_reason(camera, model):
    for other in (skimage.data.brick(), texture((300, 300))):
        found = tp.match(camera, other, model=model, max_features=1500)
        assert not found
        assert found.reason
        assert found.points_a.shape == (0, 2)


@pytest.mark.parametrize("model", ["auto", "affine", "homography", "fundamental"])
def test_different_facades_are_refused(shared, model):
    poses = shared / "eval" / "poses"
    assert not tp.match(poses / "castle-P19/0013.jpg", shared / "eval/wxbs/WGALBS_rovenki/2.png", model=model)


def test_repeated_windows_do_not_bend_the_pose(shared):
    folder = shared / "eval/poses/castle-P19"
    names, cameras = ("0004.jpg", "0006.jpg"), json.loads((folder / "cameras.json").read_text())
    (ka, ra, ta), (kb, rb, tb) = ([np.array(cameras[name][key]) for key in "KRt"] for name in names)
    found = tp.match(*(folder / name for name in names), cameras=(ka, kb))
    shift = np.ravel(tb - rb @ ra.T @ ta)
    assert np.degrees(np.arccos(found.translation @ shift / np.linalg.norm(shift))) < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "homograpy"}, "did you mean 'homography'"),
        ({"model": "essential"}, "cameras"),
        ({"effort": "hard"}, "effort"),
        ({"matcher": "flann"}, "matcher"),
        ({"filters": ["afine"]}, "did you mean 'affine'"),
        ({"masks": np.ones((9, 9))}, "pair"),
        ({"threshold": 0}, "threshold"),
        ({"cameras": (np.zeros((3, 3)), np.eye(3))}, "intrinsic"),
    ],
)
def test_bad_options_are_refused_before_the_images_are_read(options, message):
    with pytest.raises(tp.TiepointError, match=message):
        tp.match("missing.jpg", "missing.jpg", **options)


def facade(seed):
    """A wall of its own, with its own grid of windows that every façade shares."""
    rng, wall = np.random.default_rng(seed), 0.3 * texture((400, 560), seed) + 0.35
    (top, left), (down, across) = rng.integers(5, 30, 2), rng.integers(75, 100, 2)
    for y in range(top, 336, down):
        for x in range(left, 496, across):
            wall[y : y + 64, x : x + 64] = skimage.data.camera()[130:194, 230:294] / 255
    return wall + rng.normal(0, 0.01, wall.shape)


@pytest.mark.parametrize("model", ["auto", "similarity", "homography", "fundamental"])
def test_shared_windows_do_not_make_one_building(model):
    assert not tp.match(facade(1), facade(2), model=model, max_features=2500)
    matrix = about_centre(facade(1), 0.9 * turn(10))
    found = tp.match(facade(1), photograph(facade(1), matrix), model=model, max_features=2500)
    assert np.percentile(errors(found, matrix), 95) < 0.5


@pytest.mark.parametrize(
    ("number", "asked", "model", "scene", "tolerance"),
    [
        (2, "auto", "homography", "planar", 1.5),
        (3, "auto", "fundamental", "general", 3),  # from here, the ledge stands 5 px off the wall
        (4, "homography", "homography", "planar", 1.5),
    ],
)
def test_the_chosen_model_fits_a_wall_with_a_ledge(shared, number, asked, model, scene, tolerance):
    folder = shared / "eval/oxford/graf"
    found = tp.match(folder / "img1.png", folder / f"img{number}.png", model=asked)
    assert (found.model, found.scene) == (model, scene)
    truth, wall = np.loadtxt(folder / f"H1to{number}p"), np.mgrid[100:701:100, 100:451:50].reshape(2, -1).T
    assert pixel_errors(found, wall, transfer(truth, wall)).max() < tolerance
    on_wall = errors(found, truth)[found.points_a[:, 1] < 480]
    assert len(on_wall) > 700 and np.median(on_wall) < 0.7 and np.percentile(on_wall, 95) < 3


def test_a_timestamp_in_both_frames_is_no_evidence(camera):
    def stamped(pixels):
        picture = PIL.Image.fromarray(pixels)
        font = PIL.ImageFont.load_default(22)
        PIL.ImageDraw.Draw(picture).text(
            (20, 270), "2024-05-01 12:33:10 CAM 04", 255, font, stroke_width=2, stroke_fill=0
        )
        return np.asarray(picture)

    first = stamped(camera[:300, :320])
    assert not tp.match(first, stamped(skimage.data.coffee()[:300, :320, 1]), max_features=2000)
    assert tp.match(first, first).model == "homography"
    found = tp.match(first, stamped(camera[40:340, 190:510]))
    assert found.model == "homography"
    assert abs(found.points_a - found.points_b - (190, 40)).max() < 2
