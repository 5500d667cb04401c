from dataclasses import replace

import numpy as np
import pytest
import torch
from recipes import RECIPES, change_recipe, job

import tiepoint as tp
from tiepoint.geometry.errors import pixel_errors
from tiepoint.matching.learned.attentional import LightGlue
from tiepoint.training.matches.feature_pairs import feature_data
from tiepoint.training.matches.planes import SIZE, carry, shots
from tiepoint.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scenes(photos):
    return feature_data(job(photos, 3), "tienet")


def test_planes_have_parallax_occlusion_and_one_epipolar_geometry(camera):
    random = np.random.default_rng(3)
    a, b = shots([camera, camera.T, camera[::-1], camera[:, ::-1]], 2, np.pi, random)
    xy = random.random((2000, 2)) * np.subtract(SIZE, 1)
    there, _, seen = carry(xy, a, b)
    assert (~seen & ((there > 0) & (there < SIZE)).all(1)).sum() > 20
    xy, there = xy[seen], there[seen]
    np.testing.assert_allclose(carry(there, b, a)[0], xy, atol=1e-6)
    found = tp.estimate(xy, there)
    assert found.scene == "general" and pixel_errors(found, xy, there).max() < 0.01
    here, over = (
        shot.pixels[*p.round().clip(0, np.subtract(SIZE, 1)).astype(int).T[::-1]]
        for shot, p in ((a, xy), (b, there))
    )
    assert np.corrcoef(here, over)[0, 1] > 0.7


def test_true_partners_are_one_to_one_alike_and_where_they_should_be(scenes):
    random, cosines = np.random.default_rng(0), []
    for _ in range(20):
        a, b, partners, places = scenes.training.pair(random, rigid=True)
        i = np.flatnonzero(partners >= 0)
        own = b[partners[i]]
        assert len(np.unique(partners[i])) == len(i)
        assert (np.linalg.norm(places[i] - own.keypoints.xy, axis=1) < 30 + own.keypoints.scales).all()
        cosines += list((a.descriptors[i] * own.descriptors).sum(1))
    assert len(cosines) > 200 and np.median(cosines) > 0.4


@pytest.mark.parametrize("name", ["superglue", "lightglue", "pointcn", "oanet"])
def test_a_few_steps_lower_the_loss(name, scenes):
    torch.manual_seed(0)
    recipe = replace(RECIPES[name], batch=4 if RECIPES[name].role == "matcher" else 8, rate=2e-3)
    trainer = Trainer(recipe, 1.0, CPU, None, None)
    losses = []
    for _ in range(4):
        torch.manual_seed(1)
        trainer.spent = 0.4
        losses.append(trainer.run(scenes, 0))
    assert losses[-1] < losses[0]


def test_weights_trained_on_a_folder_match_at_once(photos, camera, tmp_path, monkeypatch):
    change_recipe(monkeypatch, "lightglue", batch=4)
    monkeypatch.setattr("tiepoint.training.matches.matchers._VALIDATION", 3)
    path = tmp_path / "own.safetensors"
    assert tp.train("lightglue", photos, path, minutes=1e-5, scenes=2, device="cpu").error < 0.7
    assert LightGlue(weights=path).name.startswith("lightglue@")
    found = tp.match(camera[:256, 100:356], np.rot90(camera[:256, 100:356]), matcher=path, max_features=300)
    np.testing.assert_allclose(
        found.matrix / found.matrix[2, 2], [[0, 1, 0], [-1, 0, 255], [0, 0, 1]], atol=0.2
    )
