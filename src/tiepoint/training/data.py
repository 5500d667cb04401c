"""What a network learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch

_HELD_OUT = 25  # one picture in this many

Piece = TypeVar("Piece")
Part = TypeVar("Part")


@dataclass(frozen=True, eq=False)
class Data(Generic[Part]):
    """A network's training set, its held-out set, and what its weights will say about them."""

    training: Part
    held_out: Part
    record: dict[str, Any]


def split(pictures: Sequence[Sequence[Piece]], join: Callable[[list[Piece]], Part], kind: str) -> Data[Part]:
    """A data set from the pieces of two or more pictures, of which the first few are held out."""
    held = max(len(pictures) // _HELD_OUT, 1)
    training, held_out = (
        join([piece for picture in part for piece in picture]) for part in (pictures[held:], pictures[:held])
    )
    return Data(training, held_out, {"kind": kind, "pictures": len(pictures) - held, "held_out": held})


def generators(count: int) -> list[np.random.Generator]:
    """NumPy generators that follow PyTorch's seed."""
    return np.random.default_rng(int(torch.randint(1 << 62, ()))).spawn(count)
