"""How well a network tells matching patches from others, in pictures that it never trained on."""

from typing import Any

import numpy as np
import torch

from tiepoint.evaluation.roc import fpr95, threshold95
from tiepoint.training import frame_losses
from tiepoint.training.bank import Bank
from tiepoint.training.batch import Batch
from tiepoint.training.losses import described, distances
from tiepoint.training.recipes import Recipe

_BATCHES = 8
_FRAMES = {"orientation": frame_losses.turned, "shape": frame_losses.reshaped}


def validate(network: Any, teacher: Any, recipe: Recipe, bank: Bank, count: int) -> tuple[float, float]:
    """The false-positive rate at 95% recall and the score at that recall, always on the same pairs.

    A network that predicts frames is judged by the teacher's descriptors in them.
    """
    scores = []
    network.eval()
    with torch.no_grad(), torch.random.fork_rng([bank.device] if bank.device.type == "cuda" else []):
        torch.manual_seed(0)
        for _ in range(_BATCHES):
            batch = Batch(bank, count, recipe.hardship)
            if recipe.role in _FRAMES:
                a, b = described(teacher, batch, _FRAMES[recipe.role](network, batch))
            else:
                a, b = described(network, batch)
            score = network.score if recipe.role == "scorer" else lambda a, b: -distances(a, b)
            scores.append(torch.stack([score(a, b), score(a, b[batch.others()])]).cpu().numpy())
    network.train()
    matching, other = np.hstack(scores)
    return fpr95(matching, other), threshold95(matching)
