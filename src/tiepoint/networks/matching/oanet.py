"""OANet (Zhang et al., "Learning two-view correspondences and geometry using order-aware network", 2019).

PointCN with local context: the matches are softly pooled into clusters, which come in a learned order and
so can be mixed by a perceptron, and are then unpooled. A second stage also sees the first one's weights and
each match's distance from the first one's epipolar lines.
"""

import torch
from torch import Tensor, nn

from tiepoint.networks.matching.pointcn import INPUTS, Block, eight_point, normalised, sampson, weights_of


class OANetNetwork(nn.Module):
    """Stages with `depth` blocks before, among and after the clusters. The defaults are the paper's."""

    def __init__(self, *, width: int = 128, depth: int = 3, clusters: int = 500, stages: int = 2) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            _ClusterStage(INPUTS + 2 * bool(k), width, depth, clusters) for k in range(stages)
        )

    def forward(self, rows: Tensor) -> list[Tensor]:
        """The (B, N) logits of each stage, from (B, INPUTS, N)."""
        logits = [self.stages[0](rows)]
        for stage in self.stages[1:]:
            with torch.autocast(rows.device.type, enabled=False):
                points, weights = rows[:, :4], weights_of(logits[-1].detach())
                distances = sampson(eight_point(points, weights)[0], points).sqrt()
            logits.append(stage(torch.cat([rows, torch.stack([weights, (30 * distances).tanh()], 1)], 1)))
        return logits


class _ClusterStage(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int, clusters: int) -> None:
        super().__init__()
        self.before = nn.Sequential(nn.Conv1d(inputs, width, 1), *(Block(width) for _ in range(depth)))
        self.memberships = nn.Sequential(normalised(width), nn.Conv1d(width, 2 * clusters, 1))
        self.among = nn.Sequential(*(_OrderAware(width, clusters) for _ in range(depth)))
        blocks = (Block(width) for _ in range(depth))
        self.after = nn.Sequential(nn.Conv1d(2 * width, width, 1), *blocks, nn.Conv1d(width, 1, 1))

    def forward(self, rows: Tensor) -> Tensor:
        maps = self.before(rows)
        pool, unpool = self.memberships(maps).chunk(2, 1)
        clusters = self.among(maps @ pool.softmax(2).mT)  # each cluster is a mean of matches
        return self.after(torch.cat([maps, clusters @ unpool.softmax(1)], 1))[:, 0].float()


class _OrderAware(nn.Module):
    """A PointCN block with a perceptron across the clusters in its middle."""

    def __init__(self, width: int, clusters: int) -> None:
        super().__init__()
        self.first, self.last = (
            nn.Sequential(normalised(width), nn.Conv1d(width, width, 1)) for _ in range(2)
        )
        self.across = nn.Sequential(nn.BatchNorm1d(clusters), nn.ReLU(), nn.Conv1d(clusters, clusters, 1))

    def forward(self, maps: Tensor) -> Tensor:
        transposed = self.first(maps).mT
        return maps + self.last((transposed + self.across(transposed)).mT)
