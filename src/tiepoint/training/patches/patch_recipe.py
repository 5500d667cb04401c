"""Training a network that sees one patch at a time."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch

from tiepoint.evaluation.metrics.roc import fpr95, threshold95
from tiepoint.formats.interchange.brown import is_brown
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.runtime.architectures import build
from tiepoint.training.data import Data
from tiepoint.training.job import Job
from tiepoint.training.patches import frame_losses
from tiepoint.training.patches.bank import Bank
from tiepoint.training.patches.batch import Augmentation, Batch
from tiepoint.training.patches.brown import brown_data
from tiepoint.training.patches.losses import Loss, described, distances
from tiepoint.training.patches.photographs import photograph_data
from tiepoint.training.recipe import Recipe, Validation, recorded

_BATCHES = 8  # of a validation
_FRAMES = {"orientation": frame_losses.oriented, "shape": frame_losses.reshaped}


@dataclass(frozen=True, kw_only=True)
class PatchRecipe(Recipe):
    """A loss on pairs of patches, with their layout and how hard the pairs are made."""

    measure: ClassVar[str] = "FPR95"
    graphed: ClassVar[bool] = True
    loss: Loss
    layout: PatchLayout = field(default_factory=PatchLayout)
    augmentation: Augmentation = field(default_factory=partial(Augmentation, parallax=0.7, light=0.7))
    role: str = "descriptor"
    batch: int = 1024
    rate: float = 8e-3

    def build(self) -> torch.nn.Module:
        return build(self.network, self.layout)

    def prepare(self, job: Job) -> Data[Bank]:
        return brown_data(job) if is_brown(job.pictures) else photograph_data(job)

    def step(self, network: Any, teacher: Any, data: Data[Bank], count: int, stage: int) -> torch.Tensor:
        return self.loss(network, Batch(data.training, count, self.augmentation), teacher)

    def validate(self, network: Any, teacher: Any, data: Data[Bank], count: int) -> Validation:
        """The false-positive rate at 95% recall. Frames are judged by the teacher's descriptors in them."""
        scores = []
        for _ in range(_BATCHES):
            batch = Batch(data.held_out, count, self.augmentation)
            if self.role in _FRAMES:
                a, b = described(teacher, batch, _FRAMES[self.role](network, batch))
            else:
                a, b = described(network, batch)
            score = network.score if self.role == "scorer" else lambda a, b: -distances(a, b)
            scores.append(torch.stack([score(a, b), score(a, b[batch.others()])]).cpu().numpy())
        matching, other = np.hstack(scores)
        error = fpr95(matching, other)
        return error, {"threshold": threshold95(matching), "held_out_fpr95": error}

    def record(self) -> dict[str, Any]:
        return {"layout": asdict(self.layout), "training": {"hardship": recorded(self.augmentation)}}
