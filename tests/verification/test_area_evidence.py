"""The a-contrario test for areas."""

import numpy as np
import pytest
from areas import area_pair, other_sensor, shift
from scenes import texture
from scipy import stats

from tiepoint.geometry.acceptance import AREAS
from tiepoint.matching.areas.overlap import CommonArea
from tiepoint.verification.areas.evidence import _significance, weigh_areas
from tiepoint.verification.areas.judgement import fault_of
from tiepoint.verification.reasons import REPEATED

SCENE = texture((200, 200))


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.9, 1])
@pytest.mark.parametrize("count", [10, 60, 250])
def test_the_significance_is_a_close_lower_bound_on_the_binomial_tail(count, rate):
    hits, chances = (np.random.default_rng(count).random((2, count)) < rate).cumsum(1), np.array([0.07, 0.17])
    exact = -np.log10(stats.binom.sf(hits - 1, np.arange(1, count + 1), chances[:, None]).min())
    assert exact - 0.1 < _significance(hits, chances) <= exact + 1e-9


@pytest.mark.parametrize("count", [0, 20])
def test_no_hits_are_no_evidence(count):
    assert _significance(np.zeros((1, count), int), np.array([0.1])) == 0


def test_unrelated_images_stay_under_the_bar():
    pairs = (area_pair(SCENE, texture(SCENE.shape, seed)) for seed in range(1, 13))
    assert max(weigh_areas(CommonArea.of(pair, np.eye(3))).significance for pair in pairs) < AREAS.support - 2


def test_only_the_true_model_is_borne_out():
    images = area_pair(SCENE[:170, :170], other_sensor(SCENE[20:, 30:]))
    right, wrong = (weigh_areas(CommonArea.of(images, shift(x, -20))) for x in (-30, -12))
    assert right.significance > AREAS.ample and wrong.significance < AREAS.support


def test_a_model_that_a_shift_rivals_is_a_repeat():
    tiles = np.tile(SCENE[:25, :25], (8, 8))
    common = CommonArea.of(area_pair(tiles, tiles), shift(25, 0))
    assert fault_of(common, weigh_areas(common)) == REPEATED
