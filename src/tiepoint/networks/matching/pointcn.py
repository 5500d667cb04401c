"""PointCN (Yi, Trulls, Ono, Lepetit, Salzmann and Fua, "Learning to find good correspondences", CVPR 2018).

One perceptron sees each putative match alone. Context normalisation, which standardises every channel over
the matches of a pair, is all that ties them together. Its logits weigh the matches in an eight-point fit.
"""

import torch
from torch import Tensor, nn

INPUTS = 7  # see `verification.filters.learned.match_rows`; the first four are the two points


class PointCNNetwork(nn.Module):
    """`depth` residual blocks of `width`; the paper has 12 of 128."""

    def __init__(self, *, width: int = 128, depth: int = 12) -> None:
        super().__init__()
        blocks = (Block(width) for _ in range(depth))
        self.layers = nn.Sequential(nn.Conv1d(INPUTS, width, 1), *blocks, nn.Conv1d(width, 1, 1))

    def forward(self, rows: Tensor) -> list[Tensor]:
        """The (B, N) logits of each stage, which is one, from (B, INPUTS, N)."""
        return [self.layers(rows)[:, 0].float()]


class Block(nn.Module):
    """Two perceptrons, each with context and batch normalisation, and a skip."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(part for _ in range(2) for part in (nn.Conv1d(width, width, 1, bias=False), normalised(width)))
        )

    def forward(self, maps: Tensor) -> Tensor:
        """(B, C, N) to the same."""
        return maps + self.layers(maps)


def normalised(width: int) -> nn.Sequential:
    """Context normalisation, batch normalisation and ReLU."""
    return nn.Sequential(nn.GroupNorm(width, width, 1e-3, affine=False), nn.BatchNorm1d(width), nn.ReLU())


def weights_of(logits: Tensor) -> Tensor:
    """The weights of matches: from 0 to 1, and exactly 0 for a rejected one."""
    return logits.tanh().relu()


def eight_point(points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, 3, 3) epipolar matrices of unit norm that fit weighted (B, 4, N) matches best.

    Also each fit's second smallest eigenvalue, which is 0 where the matches allow many matrices.
    """
    a, b = _homogeneous(points.double())
    equations = (b[:, :, None] * a[:, None]).flatten(1, 2)
    shares = (weights.double() + 1e-6)[:, None]
    values, vectors = torch.linalg.eigh(equations * (shares / shares.sum(2, keepdim=True)) @ equations.mT)
    return vectors[:, :, 0].unflatten(1, (3, 3)).float(), values[:, 1].float()


def sampson(matrices: Tensor, points: Tensor) -> Tensor:
    """(B, N) squared Sampson distances of (B, 4, N) matches."""
    a, b = _homogeneous(points)
    in_b, in_a = matrices @ a, matrices.mT @ b
    return (b * in_b).sum(1).square() / ((in_a[:, :2].square() + in_b[:, :2].square()).sum(1) + 1e-9)


def _homogeneous(points: Tensor) -> list[Tensor]:
    return [nn.functional.pad(side, (0, 0, 0, 1), value=1.0) for side in points.split(2, 1)]
