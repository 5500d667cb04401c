"""A trainer's state in a file, so that a killed run loses little."""

from pathlib import Path
from typing import Any

import torch

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import quoted
from tiepoint.formats.weights.files import Weights, read_weights, write_weights
from tiepoint.training.trainer import Trainer


def save(trainer: Trainer, settings: dict[str, Any], path: Path) -> None:
    """Writes the state, with the settings of its run."""
    tensors = {name: tensor.cpu().numpy() for name, tensor in trainer.tensors().items()}
    write_weights(
        Weights(tensors, {"settings": settings, "spent": trainer.spent, "steps": trainer.steps}), path
    )


def resume(trainer: Trainer, settings: dict[str, Any], path: Path) -> None:
    """Restores the state. One from a run with other settings is refused, and left as it is."""
    saved, live = read_weights(path), trainer.tensors()
    before = saved.record.get("settings", {})
    changes = [f"{key} was {before.get(key)!r}" for key in settings if before.get(key) != settings[key]]
    shapes = {name: tuple(tensor.shape) for name, tensor in live.items()}
    if changes or shapes != {name: tensor.shape for name, tensor in saved.tensors.items()}:
        cause = changes[0] if changes else "its network differs"
        raise TiepointError(
            f"{quoted(path)} is from another run ({cause}); repeat that run, or delete the file"
        )
    for name, tensor in live.items():
        tensor.copy_(torch.tensor(saved.tensors[name]))
    trainer.spent, trainer.steps = saved.record["spent"], saved.record["steps"]
