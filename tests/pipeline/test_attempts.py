"""The seams: an attempt or a check is one more entry of a list, and tasks reach the verdict of `match`."""

import numpy as np
import pytest
import skimage.data

import tiepoint as tp
from tiepoint.pipeline import pairs, trial
from tiepoint.pipeline.attempts.attempt import Attempt
from tiepoint.pipeline.attempts.keypoints import KEYPOINT_ATTEMPTS
from tiepoint.pipeline.options import MatchOptions
from tiepoint.pipeline.views import View
from tiepoint.verification.correspondences import Correspondences, tie_points

OPTIONS = MatchOptions.of(max_features=500, model="homography")


@pytest.mark.parametrize("pooled", [True, False])
def test_an_attempt_needs_no_features(camera, pooled):
    def areas(pair, latest):
        assert not latest.geometry
        xy = np.mgrid[60:240:15, 60:240:15].reshape(2, -1).T
        sides = map(tp.Keypoints.from_points, (xy, xy - (20, 30)))
        return [Correspondences.by_rows(*sides, np.ones(len(xy)))]

    none = tp.extract(camera)[:0]
    a, b = (View.of(image, None, OPTIONS, none) for image in (camera, camera[30:, 20:]))
    attempts = (
        *KEYPOINT_ATTEMPTS,
        *(Attempt(name, areas, pooled=pooled, needs_features=False) for name in ("areas", "needless")),
    )
    found = pairs.match_pair(a, b, OPTIONS, attempts)
    assert found.tried == ("plain", "areas")
    np.testing.assert_allclose(np.median(found.points_a - found.points_b, 0), (20, 30), atol=0.05)


def test_a_check_has_its_say_on_every_attempt(camera, monkeypatch):
    monkeypatch.setattr(trial, "CHECKS", (*trial.CHECKS, lambda latest: latest.rejection("but not today")))
    found = tp.match(camera[:200, :200], camera[:200, 20:220], max_features=300)
    assert not found and found.reason.endswith("matches, but not today") and "steep tilts" in found.tried


def test_prepared_images_give_the_result_of_match(camera):
    images = camera[:300, :300], camera[50:350, 40:340]
    found = pairs.match_pair(*(View.of(image, None, OPTIONS) for image in images), OPTIONS)
    expected = tp.match(*images, max_features=500, model="homography")
    np.testing.assert_array_equal(found.matrix, expected.matrix)
    np.testing.assert_array_equal(tie_points(found)[1].xy, expected.points_b.astype(np.float32))


def test_a_task_can_verify_a_rival_model(camera):
    other = skimage.data.astronaut()[..., 1]
    images = (
        np.vstack([camera[50:250, 100:400], other[:200, :300]]),
        np.vstack([camera[50:250, 140:440], other[30:230, :300]]),
    )
    putative, verifier = trial.first_attempt(*(View.of(image, None, OPTIONS) for image in images), OPTIONS)
    first = verifier.verify(putative)
    second = verifier.verify(first.putative.only(~first.geometry.inliers), tries=2)
    shifts = [np.median(one.geometry.points_a - one.geometry.points_b, 0) for one in (first, second)]
    np.testing.assert_allclose(sorted(map(tuple, shifts)), [(0, 30), (40, 0)], atol=0.1)
