import numpy as np
import pytest
import torch
from recipes import RECIPES, change_recipe, job

import tiepoint as tp
from tiepoint.networks.dense.lift import SIGMA
from tiepoint.networks.runtime.trained import load_network
from tiepoint.training.images import daylight
from tiepoint.training.images.image_pairs import Pairs, points_lost
from tiepoint.training.images.keynet import index_proposal_loss
from tiepoint.training.images.quadruplets import Quadruplets, located
from tiepoint.training.images.tilde import recurring, tilde_loss
from tiepoint.training.images.warps import pixels
from tiepoint.training.optimiser import Muon

CPU = torch.device("cpu")
SPOTS = torch.tensor([[12.0, 20], [43, 27], [28, 52], [60, 59]])


def spots(xy, sigma=1.5, side=80):
    return (-(torch.cdist(pixels(side, side, CPU), xy[None]) ** 2) / (2 * sigma**2)).exp().sum(2)


@pytest.mark.parametrize(
    ("name", "stage", "part"),
    [
        ("keynet", 0, None),
        ("tilde", 0, None),
        ("lift", 0, "descriptor"),
        ("lift", 1, "orientation"),
        ("lift", 2, "detector"),
        ("lift", 3, "detector"),
    ],
)
def test_a_step_lowers_the_loss_and_moves_only_the_part_of_its_stage(name, stage, part, photos, data):
    torch.manual_seed(0)
    recipe = RECIPES[name]
    network, data = recipe.build(), data if part else recipe.prepare(job(photos, 2))
    optimiser = Muon(network)

    def loss():
        torch.manual_seed(1)
        return recipe.step(network, None, data, 8 if part else 2, stage)

    optimiser.rate.fill_(recipe.rate / 10)
    optimiser.descend(before := loss())
    moved = {key.split(".")[0] for key, momentum in optimiser.momenta.items() if momentum.any()}
    assert loss() < before and (not part or moved == {part})


@pytest.mark.parametrize("name", ["keynet", "tilde", "lift"])
def test_trained_weights_drive_their_detector(name, photos, tmp_path, camera, monkeypatch):
    change_recipe(monkeypatch, name, batch=8)
    monkeypatch.setattr(f"tiepoint.training.images.{name}._TESTS", 2)
    done = tp.train(
        name, photos, tmp_path / "mine.safetensors", minutes=1e-4, start=name, scenes=2, device="cpu"
    )
    assert done and done.measure == RECIPES[name].measure and 0 <= done.error <= 1 and done.fpr95 is None
    assert len(tp.extract(camera[100:200, 200:300], done.path, max_features=5)) == 5


def test_index_proposals_cost_their_distance_from_the_other_views_peaks():
    scores, valid = 30 * spots(SPOTS)[None], torch.ones(1, 80, 80, dtype=torch.bool)
    others = 30 * spots(SPOTS + torch.tensor([2.0, 0]))[None]
    assert index_proposal_loss(scores, scores, valid) < 0.6
    assert 1.8 < index_proposal_loss(scores, others, valid) < 2.3
    assert index_proposal_loss(scores, others, ~valid) == 0


def test_tildes_loss_wants_a_narrow_steady_peak_at_each_keypoint():
    def loss(*maps):
        return tilde_loss(2 * torch.stack(maps).flatten(1), pixels(80, 80, CPU).view(-1, 2), SPOTS)

    good = spots(SPOTS, 2)
    assert loss(good, good) < 0.05 and loss(good, 3 * good) > 1.3 * loss(2 * good, 2 * good)
    for a, b in [(0 * good,) * 2, (spots(SPOTS, 5),) * 2, (spots(SPOTS + 2, 2),) * 2]:
        assert loss(a, b) > 0.3


def test_only_points_that_most_lights_show_are_keypoints():
    views = torch.stack([spots(SPOTS[: 1 + light], 2.2) for light in (0, 1, 1, 2, 3)])[:, None].numpy()
    assert np.allclose(sorted(recurring(views).tolist()), SPOTS[:2], atol=0.2)
    assert recurring(0 * views).shape == (0, 2)


def test_daylight_changes_the_light_and_moves_nothing(camera):
    scene = np.stack([camera[100:196, 200:296] / np.float32(255)] * 3)
    stacks = np.stack([daylight.stack(scene, 3, np.random.default_rng(seed)) for seed in range(6)])
    assert stacks.dtype == np.float32 and stacks.min() >= 0 and stacks.max() <= 1
    assert np.ptp(stacks, axis=2).mean() > 0.01 and np.ptp(stacks, axis=1).mean() > 0.05
    assert min(np.corrcoef(view.mean(0).ravel(), scene[0].ravel())[0, 1] for view in stacks[:, 0]) > 0.7


def test_the_shipped_lift_finds_the_keypoints_of_quadruplets(data):
    torch.manual_seed(0)
    branches = Quadruplets(data.training, 100)
    errors = (located(branches.scores(load_network("lift").network)) - branches.truth).norm(dim=1).view(4, -1)
    assert errors[:3].median() < 1 / SIGMA < errors[3].median()


def test_points_lost_counts_peaks_that_do_not_follow_the_warp():
    torch.manual_seed(0)
    scores, valid = torch.rand(2, 64, 64), torch.ones(2, 64, 64, dtype=torch.bool)
    pairs = Pairs(scores, scores, valid, valid, torch.tensor([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]]))
    assert points_lost(scores, scores.mT, pairs) == 0 and points_lost(scores, scores, pairs) > 0.7
    assert points_lost(0 * scores, 0 * scores, pairs) == 1
