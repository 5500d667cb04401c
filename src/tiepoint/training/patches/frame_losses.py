"""Losses for networks that predict frames.

Both patches of a pair are disturbed, the network corrects each by itself, and the teacher describes the
corrected patches. The gradient reaches the network through the spatial transformer. The papers stop there.
Here the true warp is known, so the error of angle or shape is added: a tolerant descriptor says little
about small errors, and none says much about large ones.
"""

import torch
from torch import Tensor

from tiepoint.networks.layers.base import PatchNetwork
from tiepoint.networks.runtime.frames import rotations, shapes
from tiepoint.training.patches.batch import Batch
from tiepoint.training.patches.losses import described, distances, nearest_other


def oriented(network: PatchNetwork, batch: Batch) -> Tensor:
    """(2N, 2, 2): a random rotation of each patch, followed by the network's."""
    start = rotations(batch.normal(2), torch)
    return start @ rotations(network(batch.read(network.layout, start)), torch)


def reshaped(network: PatchNetwork, batch: Batch) -> Tensor:
    """(2N, 2, 2): a random rotation and shape of each patch, the network's shape, then the true angle."""
    start = rotations(batch.normal(2), torch) @ shapes(batch.normal(3) * 0.2, torch)
    changes = start @ shapes(network(batch.read(network.layout, start)), torch)
    rotated = rotations(_parts(batch, changes.detach())[0], torch)
    return torch.cat([changes[: batch.count] @ rotated, changes[batch.count :]])


def _parts(batch: Batch, changes: Tensor) -> tuple[Tensor, Tensor]:
    """The residual between the patches of each pair: a rotation's cosine and sine, and a stretch."""
    a, b, c, d = batch.slips(changes).flatten(1).T
    rotation, stretch = torch.stack([a + d, c - b], 1), torch.stack([a - d, c + b], 1)
    size = rotation.norm(dim=1, keepdim=True)
    return rotation / size, stretch / size


def _angle_error(batch: Batch, changes: Tensor) -> Tensor:
    return (2.0001 - 2 * _parts(batch, changes)[0][:, 0]).sqrt().mean()


def _constant_negative(teacher: PatchNetwork, batch: Batch, changes: Tensor) -> Tensor:
    """HardNet's loss with no gradient through the negative, which a frame should not be moved to escape."""
    a, b = (torch.nn.functional.normalize(side) for side in described(teacher, batch, changes))
    return (1 + distances(a, b) - nearest_other(a, b, batch.distinct).detach()).relu().mean()


def yi(network: PatchNetwork, batch: Batch, teacher: PatchNetwork) -> Tensor:
    """The distance between the descriptors of a pair."""
    rotated = oriented(network, batch)
    return distances(*described(teacher, batch, rotated)).mean() + _angle_error(batch, rotated)


def orinet(network: PatchNetwork, batch: Batch, teacher: PatchNetwork) -> Tensor:
    """AffNet's loss, for rotations."""
    rotated = oriented(network, batch)
    return _constant_negative(teacher, batch, rotated) + _angle_error(batch, rotated)


def affnet(network: PatchNetwork, batch: Batch, teacher: PatchNetwork) -> Tensor:
    """The hard negative-constant loss."""
    changes = reshaped(network, batch)
    stretch = (_parts(batch, changes)[1].square().sum(1) + 1e-4).sqrt().mean()
    return _constant_negative(teacher, batch, changes) + 4 * stretch
