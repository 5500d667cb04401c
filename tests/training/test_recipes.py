from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from recipes import RECIPES

from tiepoint.networks.runtime.trained import load_network
from tiepoint.training.optimiser import Muon
from tiepoint.training.patches import losses
from tiepoint.training.patches.batch import Augmentation, Batch
from tiepoint.training.patches.patch_recipe import PatchRecipe
from tiepoint.training.trainer import Trainer


@pytest.mark.parametrize("name", [name for name in RECIPES if isinstance(RECIPES[name], PatchRecipe)])
def test_a_step_lowers_each_recipes_loss(name, data):
    torch.manual_seed(0)
    recipe = RECIPES[name]
    trainer = Trainer(recipe, 1, data.training.device, None, recipe.teacher and load_network(recipe.teacher))
    network, guide, optimiser = trainer.network, trainer.teacher, Muon(trainer.network)

    def loss():
        torch.manual_seed(1)
        function = losses.MatchNetLoss(16) if name == "matchnet" else recipe.loss
        return function(network, Batch(data.training, 12, recipe.augmentation), guide)

    optimiser.rate.fill_(1e-5)
    optimiser.descend(before := loss())
    assert loss() < before and all(momentum.isfinite().all() for momentum in optimiser.momenta.values())


@pytest.mark.parametrize("teacher", [None, "tienet"])
def test_thirty_steps_teach_tienet_much(teacher, data):
    torch.manual_seed(0)
    recipe = replace(RECIPES["tienet"], batch=256, augmentation=Augmentation(parallax=0.3, light=0.3))
    trainer = Trainer(recipe, 1e-9, data.training.device, None, teacher and load_network(teacher))
    before = trainer.validate(data)[0]
    for step in range(30):  # a schedule by steps, so that the machine's speed does not matter
        trainer.budget, trainer.spent = 1.0, step / 30
        trainer.run(data, 0)
    assert trainer.steps == 30 and trainer.validate(data)[0] < 0.6 * before


def test_the_hardest_negative_comes_from_row_or_column_and_is_never_the_same_thing():
    angles = torch.tensor([0.0, 0.1, 1.0]), torch.tensor([0.0, 0.2, 1.3])
    a, b = (torch.stack([angle.cos(), angle.sin()], 1) for angle in angles)
    distinct = torch.tensor([[0, 0, 1], [0, 0, 1], [1, 1, 0]]).bool()
    assert np.allclose(losses.nearest_other(a, b, distinct), 2 * np.sin(np.array([1.0, 0.8, 0.8]) / 2))


def test_the_reservoir_samples_all_batches_evenly():
    torch.manual_seed(0)
    loss, count = losses.MatchNetLoss(400), 100
    for step in range(40):
        subjects = step * count + torch.arange(count)
        batch = SimpleNamespace(
            count=count,
            subjects=subjects,
            places=torch.zeros(count, 3),
            others=lambda: torch.arange(count).roll(1),
        )
        drawn = loss.exchange(batch, subjects.repeat(2).float().view(-1, 1, 1, 1)).flatten()
        assert (drawn != subjects).all()
    assert np.histogram(drawn, 4, (0, 4000))[0].min() > 12


def test_an_update_is_nearly_orthogonal_whatever_the_gradients_scales():
    torch.manual_seed(0)
    layer = torch.nn.Linear(40, 8, bias=False)
    layer.weight.data.zero_()
    optimiser = Muon(layer)
    optimiser.rate.fill_(1)
    optimiser.descend((layer.weight * torch.randn(8, 40) * torch.logspace(0, 1.5, 8)[:, None]).sum())
    sizes = torch.linalg.svdvals(layer.weight)
    assert sizes.max() < 2 * sizes.min()
