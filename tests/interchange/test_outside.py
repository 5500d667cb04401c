"""Features and matches that a caller brings, on a scene that has no pictures."""

import itertools

import numpy as np
import pycolmap
import pytest
import rooms
from scenes import transfer

import tiepoint as tp

NAMES = [f"{n}.png" for n in range(4)]
POINTS = np.random.default_rng(0).uniform((-1, -0.8, 2.5), (1, 0.8, 4), (200, 3))
ROWS = np.c_[np.arange(200), np.arange(200)]


@pytest.fixture
def given(tmp_path):
    features = {}
    for name, (rotation, translation), orientation in zip(NAMES, rooms.poses(4), (1, 6, 3, 8), strict=True):
        rooms.save_turned(np.zeros(rooms.SIZE[::-1], np.uint8), tmp_path / name, orientation)
        seen = POINTS @ rotation.T + translation
        features[name] = tp.Keypoints.from_points(transfer(rooms.MATRIX, seen[:, :2] / seen[:, 2:]))
    matches = dict.fromkeys(itertools.combinations(NAMES, 2), ROWS)
    return {"store": tmp_path / "project.db", "features": features, "matches": matches}


@pytest.mark.parametrize("mapper", [pycolmap.incremental_mapping, pycolmap.global_mapping])
def test_both_mappers_place_every_view(tmp_path, given, mapper):
    tp.match_all(tmp_path, colmap=tmp_path / "colmap.db", camera=rooms.MATRIX, **given)
    model = mapper(tmp_path / "colmap.db", tmp_path, tmp_path / "sparse")[0]
    assert model.num_reg_images() == 4 and model.num_points3D() == 200
    assert model.compute_mean_reprojection_error() < 0.01


def test_matches_are_verified_whichever_way_round(tmp_path, given):
    given["features"]["1.png"] = given["features"]["1.png"][np.roll(np.arange(200), 1)]
    rolled = np.c_[np.roll(np.arange(200), -1), np.arange(200)]
    given["matches"] = {
        ("1.png", "0.png"): rolled,
        ("2.png", "3.png"): np.c_[ROWS[:, 0], ROWS[::-1, 0] * 7 % 200],
    }
    (pair,) = tp.match_all(tmp_path, **given).pairs()
    assert (pair.a, pair.b) == (0, 1) and sorted(pair.matches.tolist()) == rolled[:, ::-1].tolist()


def test_a_rerun_does_only_what_changed(tmp_path, given):
    tp.match_all(tmp_path, **given)
    given["matches"]["0.png", "1.png"], stages = ROWS[:100], {}
    store = tp.match_all(tmp_path, **given, progress=lambda stage, _, total: stages.update({stage: total}))
    assert stages["verifying"] == 1 and "importing" not in stages
    assert len(next(store.pairs()).matches) == 100


def test_images_that_the_features_do_not_fit_are_named(tmp_path, given):
    del given["features"]["0.png"]
    given["features"]["1.png"] = tp.Features(
        given["features"]["1.png"], np.empty((200, 0), np.uint8), size=(9, 9)
    )
    assert tp.match_all(tmp_path, **given).unreadable == {
        "0.png": "no features are given for it",
        "1.png": "its features are for 9 × 9 pixels, not 320 × 240",
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"features": None}, "need the features"),
        ({"matches": None}, "no descriptors"),
        ({"features": {"photos/0.png": None}}, "names like 'photos/0.png', not like '0.png'"),
        ({"features": {"0.png": np.zeros((3, 2))}}, "Features or Keypoints"),
        ({"features": [1]}, "a file or a mapping"),
        ({"matches": {("0.png", "1.png"): [[0, 200]]}}, "not among their features"),
        ({"matches": {"0.png": ROWS}}, "pairs of names"),
        ({"camera": "shared"}, "only into a COLMAP database"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, given, change, cause):
    with pytest.raises(tp.TiepointError, match=cause):
        tp.match_all(tmp_path, **given | change)
