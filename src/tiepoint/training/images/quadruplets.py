"""LIFT's four branches: two views of a keypoint, another keypoint, and a place with none."""

import torch
from torch import Tensor

from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.networks.dense.lift import SIGMA, SIZE, LiftNetwork, soft_argmax
from tiepoint.networks.runtime.frames import rotations
from tiepoint.training.patches.bank import Bank

_MAP = 10  # scores along each side of a branch
_SEARCHED = PatchLayout(SIZE - 1 + _MAP, ((SIZE - 1 + _MAP) / 2 / SIGMA,))
_JITTER = 1.5  # σ from a branch's middle to its keypoint, at most, along each axis
_AWAY = 6.0, 16.0  # σ from a keypoint to the place that stands for none


class Quadruplets:
    """N random ones. Tensors of 4N rows hold the branches end to end.

    Each branch has a random rotation and is off centre, so the network must find both for itself.

    Attributes:
        truth: (4N, 2) where the keypoint lies, in σ along the branch's own axes.
        keypoint_from_branch: (4N, 2, 2) from those axes to the keypoint's.
    """

    def __init__(self, bank: Bank, count: int) -> None:
        self._bank, device = bank, bank.device
        pair, other = torch.randint(len(bank), (2, count), device=device)
        rows, ends = torch.cat([pair, pair, other, other]), torch.tensor([0, 1, 0, 1], device=device)
        ends = ends.repeat_interleave(count)
        frames, centres = bank.frames[rows, ends].split(2, 2)
        self._views, self._scales = bank.views[rows, ends], frames.det().abs().sqrt()
        self.keypoint_from_branch = rotations(torch.randn(4 * count, 2, device=device), torch)
        self.truth = _JITTER * (2 * torch.rand(4 * count, 2, device=device) - 1)
        self._frames = frames @ self.keypoint_from_branch
        self._centres = centres - self._frames @ self.truth[..., None]
        away = torch.empty(count, 1, 1, device=device).uniform_(*_AWAY)
        self._centres[3 * count :] += self._frames[3 * count :, :, :1] * away

    def scores(self, network: LiftNetwork) -> Tensor:
        """(4N, 10, 10): the detector's."""
        return network.detector(self._read(_SEARCHED, self._frames, self._centres, slice(None)))

    def described(
        self, network: LiftNetwork, places: Tensor, count: int, branches: int
    ) -> tuple[Tensor, ...]:
        """(count, 128) for each of the first branches: cropped at (4N, 2) `places`, oriented, described."""
        rows = torch.arange(len(places), device=places.device).view(4, -1)[:branches, :count].flatten()
        frames = self._frames[rows]
        centres = self._centres[rows] + frames @ places[rows, :, None]
        directions = network.orientation(self._read(network.orientation.layout, frames, centres, rows))
        oriented = frames @ rotations(directions, torch)
        return network.descriptor(self._read(network.descriptor.layout, oriented, centres, rows)).chunk(
            branches
        )

    def _read(self, layout: PatchLayout, frames: Tensor, centres: Tensor, rows: Tensor | slice) -> Tensor:
        (grid,) = layout.grids
        x, y = (frames @ frames.new_tensor(grid.points).T + centres)[:, :, None].unbind(1)
        blur = self._scales[rows, None] * grid.blur
        return self._bank.atlas.sample(self._views[rows], x, y, blur).view(-1, *layout.shape)


def located(scores: Tensor) -> Tensor:
    """(N, 2): where the detector puts the keypoint of each branch, in σ."""
    return soft_argmax(scores) / SIGMA
