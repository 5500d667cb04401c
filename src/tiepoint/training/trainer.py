"""The one training loop."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor

from tiepoint.core.errors import TiepointError
from tiepoint.formats.weights import Weights
from tiepoint.networks.architectures import build, load_into, restore, state
from tiepoint.networks.model import Model
from tiepoint.training.bank import Data
from tiepoint.training.batch import Batch
from tiepoint.training.optimiser import Muon
from tiepoint.training.recipes import Recipe
from tiepoint.training.validation import validate

_WARM_UP = 0.03  # of the budget
_GENTLE = 0.4  # of the recipe's rate, when starting from trained weights
_CPU_BATCH = 512
_BURST = 8  # steps that a GPU takes between looks at the clock


class Trainer:
    """A network on its way through a time budget. The rate falls to 0 as the budget runs out.

    Attributes:
        spent: seconds of the budget that are used.
    """

    def __init__(
        self, recipe: Recipe, seconds: float, device: torch.device, start: Model | None, teacher: Model | None
    ) -> None:
        self.recipe = replace(recipe, loss=copy.deepcopy(recipe.loss))  # a loss may keep state
        self.budget, self.spent, self.steps = seconds, 0.0, 0
        self.count = recipe.batch if device.type == "cuda" else min(recipe.batch // 4, _CPU_BATCH)
        self.network = build(recipe.network, recipe.layout)
        self._rate = recipe.rate * (_GENTLE if start else 1)
        if start:
            try:
                load_into(self.network, start.weights)
            except TiepointError as error:
                raise TiepointError(f"the weights of {start.name} do not fit this recipe: {error}") from error
        self.teacher = restore(teacher.weights) if teacher else None
        for module in filter(None, (self.network, self.teacher)):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = Muon(self.network)
        self._burst: Callable[[], Tensor] | None = None

    def run(self, data: Data, until: float) -> float:
        """Trains until that many seconds of the budget are spent. Returns the mean loss."""
        self._burst = self._burst or self._prepare(data)
        began = time.perf_counter() - self.spent
        losses: list[float] = []
        while not losses or self.spent < min(until, self.budget):
            done = self.spent / self.budget
            self._optimiser.rate.fill_(self._rate * max(min(done / _WARM_UP + 0.02, 1 - done), 0))
            losses.append(self._burst().item())
            if not math.isfinite(losses[-1]):
                raise TiepointError(f"training diverged after {self.steps} steps; try another seed")
            self.steps += _BURST if data.training.device.type == "cuda" else 1
            self.spent = time.perf_counter() - began
        return sum(losses) / len(losses)

    def _prepare(self, data: Data) -> Callable[[], Tensor]:
        def step() -> Tensor:
            batch = Batch(data.training, self.count, self.recipe.hardship)
            loss = self.recipe.loss(self.network, batch, self.teacher)
            self._optimiser.descend(loss)
            return loss.detach()

        return _graphed(step) if data.training.device.type == "cuda" else step

    def validate(self, data: Data) -> tuple[float, float]:
        """See `validation.validate`."""
        return validate(self.network, self.teacher, self.recipe, data.held_out, self.count)

    def tensors(self) -> dict[str, Tensor]:
        """The network's and the optimiser's state, as live tensors. MatchNet's reservoir just refills."""
        return state(self.network) | {f"momentum.{name}": m for name, m in self._optimiser.momenta.items()}

    def weights(self, name: str, data: Data, record: dict[str, Any]) -> Weights:
        """The network in 8 bits, with its record."""
        recipe = self.recipe
        training = {
            "budget": self.budget,
            "seconds": round(self.spent, 1),
            "steps": self.steps,
            "batch": self.count,
        }
        record = record | {
            "recipe": name,
            "role": recipe.role,
            "network": recipe.network,
            "layout": asdict(recipe.layout),
            "ratio": recipe.ratio,
            "training": record.get("training", {}) | training | {"hardship": asdict(recipe.hardship)},
            "data": record.get("data", {}) | data.record,
        }
        return Weights.rounded({name: t.cpu().numpy() for name, t in state(self.network).items()}, record)


def _graphed(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """A burst of steps, replayed from a CUDA graph: launching the kernels takes longer than running them."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):  # libraries set themselves up, at a rate of 0
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        loss = step()

    def burst() -> Tensor:
        for _ in range(_BURST):
            graph.replay()
        return loss

    return burst
