"""Points and maps under homographies, in PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional


def pixels(height: int, width: int, device: torch.device) -> Tensor:
    """(H, W, 2): the x and y of every pixel."""
    axes = (torch.arange(length, dtype=torch.float32, device=device) for length in (width, height))
    return torch.stack(torch.meshgrid(*axes, indexing="xy"), -1)


def project(matrices: Tensor, xy: Tensor) -> Tensor:
    """(..., M, 2) points through (..., 3, 3) homographies."""
    points = xy @ matrices[..., :2].mT + matrices[..., None, :, 2]
    return points[..., :2] / points[..., 2:]


def pull(maps: Tensor, source_from_target: Tensor) -> Tensor:
    """(N, C, H, W) maps as another view of the same size sees them, and 0 where it sees past them."""
    count, _, height, width = maps.shape
    xy = project(source_from_target, pixels(height, width, maps.device).view(-1, 2))
    grid = (2 * xy + 1) / xy.new_tensor([width, height]) - 1
    return functional.grid_sample(maps, grid.view(count, height, width, 2), align_corners=False)


def sample(maps: Tensor, xy: Tensor, stride: int) -> Tensor:
    """(N, M, C): (N, C, h, w) maps at (N, M, 2) pixel positions, as `dense.read_out` reads them."""
    grid = (2 * xy + 1) / (stride * xy.new_tensor(maps.shape[:1:-1])) - 1
    return functional.grid_sample(maps, grid[:, None], padding_mode="border", align_corners=False)[:, :, 0].mT
