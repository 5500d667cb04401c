"""Matchers from elsewhere, through `correspond`."""

from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
from scenes import about_centre, photograph, texture, transfer, turn

import tiepoint as tp

GRID = np.mgrid[8:504:8, 8:504:8].reshape(2, -1).T.astype(float)
CORNERS = np.array([(100, 100), (400, 100), (100, 400), (400, 400)])


def giving(*answer):
    return SimpleNamespace(correspond=lambda a, b: answer)


def field(matrix, noise=0.7, wrong=0.3, scores=1.0):
    """A matcher that claims this map, whatever the images show."""
    rng = np.random.default_rng(0)
    targets = transfer(matrix, GRID) + rng.normal(0, noise, GRID.shape)
    stray = rng.random(len(GRID)) < wrong
    targets[stray] = rng.uniform(0, 511, (stray.sum(), 2))
    return giving(GRID, targets, np.full(len(GRID), scores))


@pytest.mark.parametrize(("degrees", "scores"), [(5, 1.0), (130, 0.01), (70, -40.0)])
def test_a_rough_field_becomes_precise_tie_points(camera, degrees, scores):
    matrix = about_centre(camera, 0.8 * turn(degrees))
    found = tp.match(camera, photograph(camera, matrix), matcher=field(matrix, scores=scores), effort="max")
    assert (found.model, found.tried) == ("homography", ("plain",))
    own = found.inliers & (found.keypoints_a.scales[found.matches[:, 0]] == 4)
    errors = np.hypot(*(transfer(matrix, found.points_a) - found.points_b).T)[own[found.inliers]]
    assert len(errors) > 1500 and np.median(errors) < 0.3  # 0.82 as given
    assert abs(transfer(found.matrix, CORNERS) - transfer(matrix, CORNERS)).max() < 0.1


@pytest.mark.parametrize("model", ["auto", "similarity", "fundamental"])
def test_a_smooth_field_that_the_images_do_not_bear_out_is_refused(camera, model):
    matcher = field(about_centre(camera, turn(20)), noise=0.2, wrong=0)
    for other in skimage.data.astronaut(), texture((512, 512)), camera, np.zeros_like(camera):
        found = tp.match(camera, other, matcher=matcher, model=model, max_features=2000)
        assert not found and "do not look alike" in found.reason


def test_our_own_features_do_not_rescue_a_matcher_that_fails(camera):
    for matcher in field(np.eye(3), wrong=1), giving([], [], []):
        found = tp.match(camera, camera, matcher=matcher, max_features=500)
        assert not found and found.reason and found.tried == ("plain",)


def test_masks_and_the_budget_hold(camera):
    left, shift = np.arange(512) < np.full((512, 1), 256), np.array([[1, 0, 30], [0, 1, 0], [0, 0, 1.0]])
    found = tp.match(
        camera, photograph(camera, shift), matcher=field(shift), masks=(left, left.T), max_features=300
    )
    assert found and found.keypoints_a.xy[:, 0].max() < 256 and found.keypoints_b.xy[:, 1].max() < 256
    assert len(found.keypoints_a) == 2 * 300


def test_the_matcher_gets_its_own_bytes_of_any_image(camera):
    seen = []
    matcher = SimpleNamespace(correspond=lambda *images: seen.extend(images) or ([], [], []))
    colour = skimage.data.astronaut()
    tp.match(np.dstack([colour, np.full_like(camera, 255)]), camera, matcher=matcher, max_features=50)
    tp.match(camera.astype(np.uint16) * 13, camera - 1000.0, matcher=matcher, max_features=50)
    assert all(image.dtype == np.uint8 and image.flags.writeable for image in seen)
    assert np.array_equal(seen[0], colour) and np.array_equal(seen[1], camera) and seen[1] is not camera
    assert all(np.corrcoef(image.ravel(), camera.ravel())[0, 1] > 0.99 for image in seen[2:])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((GRID, GRID), "correspond must return"),
        ((GRID[None], GRID[None], np.ones(len(GRID))), r"correspond's points_a must have shape \(N, 2\)"),
        ((GRID, GRID[1:], np.ones(len(GRID))), "correspond's points_b must have shape"),
        ((GRID, GRID * np.nan, np.ones(len(GRID))), "correspond's points_b has a NaN"),
        ((GRID, GRID, None), "correspond's scores must be an array"),
    ],
)
def test_a_bad_answer_is_named(camera, answer, message):
    with pytest.raises(tp.TiepointError, match=message):
        tp.match(camera, camera, matcher=giving(*answer), max_features=50)


def test_features_cannot_stand_in_for_its_images(camera):
    with pytest.raises(tp.TiepointError, match="give images"):
        tp.match(tp.extract(camera, max_features=50), camera, matcher=giving([], [], []))


def test_kornias_aliked_finds_a_known_pose_and_no_false_one(shared):
    torch, kornia = pytest.importorskip("torch"), pytest.importorskip("kornia")
    network = kornia.feature.ALIKED("aliked-t16", max_num_keypoints=1000).eval()
    network.load_state_dict(
        pytest.importorskip("safetensors.torch").load_file(shared / "weights/aliked-t16.safetensors")
    )

    class Aliked:
        @torch.no_grad()
        def correspond(self, *images):
            a, b = (network(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0] for image in images)
            ratios, rows = kornia.feature.match_smnn(a.descriptors, b.descriptors, 0.95)
            return a.keypoints[rows[:, 0]], b.keypoints[rows[:, 1]], 1 - ratios[:, 0]

    left, right = (image[::2, ::2] for image in skimage.data.stereo_motorcycle()[:2])
    camera = np.array([[497, 0, 170], [0, 497, 127], [0, 0, 1]])
    found = tp.match(left, right, matcher=Aliked(), cameras=(camera, camera))
    assert found.model == "essential" and found.significance > 100
    # The pair is rectified, so the camera moved along x.
    assert found.translation[0] < -np.cos(np.radians(2)) and abs(found.rotation - np.eye(3)).max() < 0.01
    assert not tp.match(left, skimage.data.astronaut()[::2, ::2], matcher=Aliked())


def test_degenerate_answers_prove_nothing(camera):
    for points in np.full((500, 2), 77.0), GRID * 1e30, GRID[:3], GRID[:62], GRID / 256 - 1:
        found = tp.match(
            camera, camera, matcher=giving(points, points, np.ones(len(points))), max_features=500
        )
        assert not found and found.reason
