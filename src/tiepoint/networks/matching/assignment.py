"""From scores of pairs to a partial assignment: by optimal transport, or by two softmaxes."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

NEVER = -1e4  # the score of a pair that is not listed; finite, so that no gradient is NaN
_TINY = 1e-30


class Table(NamedTuple):
    """A matrix that lists only K entries of each row.

    Attributes:
        scores, columns: (N, K).
        width: the number of columns.
    """

    scores: Tensor
    columns: Tensor
    width: int

    def column_sums(self, values: Tensor) -> Tensor:
        """The (width,) sums of the columns of (N, K) values."""
        return values.new_zeros(self.width).index_add(0, self.columns.flatten(), values.flatten())

    def column_maxima(self, values: Tensor) -> Tensor:
        """The (width,) maxima of the columns of (N, K) values, with no gradient."""
        lowest = values.new_full((self.width,), -math.inf)
        return lowest.scatter_reduce(0, self.columns.flatten(), values.detach().flatten(), "amax")


class Assignment(NamedTuple):
    """Logarithms of probabilities.

    Attributes:
        table: that two keypoints match.
        alone: (N + M,) that a keypoint has no partner; a's, then b's.
    """

    table: Table
    alone: Tensor

    def matches(self) -> tuple[Tensor, Tensor]:
        """The (P, 2) pairs that are each other's likeliest, and their probabilities. No row comes twice."""
        best, place = self.table.scores.max(1)
        columns = self.table.columns.gather(1, place[:, None])[:, 0]
        mutual = (best >= self.table.column_maxima(self.table.scores)[columns]) & (best > NEVER / 2)
        rows = mutual.nonzero()[:, 0]
        firsts = rows.new_full((self.table.width,), len(best)).scatter_reduce(0, columns[rows], rows, "amin")
        rows = rows[firsts[columns[rows]] == rows]
        return torch.stack([rows, columns[rows]], 1), best[rows].exp().clamp(max=1)


def sinkhorn(table: Table, dustbin: Tensor, rounds: int, *, balanced: bool) -> Assignment:
    """Entropic optimal transport, with one more row and column for keypoints that have no partner.

    If it is `balanced`, each dustbin holds as much as the other image has keypoints. The score that a match
    must beat then rises with the logarithm of the number of matches. Otherwise they take whatever is left.
    """
    scores, columns, width = table
    v, bin_u, bin_v = scores.new_zeros(width), scores.new_zeros(1), scores.new_zeros(1)
    for _ in range(rounds):
        rows = torch.cat([scores + v[columns], (dustbin + bin_v).expand(len(scores), 1)], 1).log_softmax(1)
        if balanced:
            bin_u = math.log(width) - dustbin - torch.cat([v, bin_v]).logsumexp(0, keepdim=True)
        masses, spare = rows.exp(), dustbin + bin_u + v
        step = -torch.logaddexp((table.column_sums(masses[:, :-1]) + _TINY).log(), spare)
        v = v + step
        if balanced:
            mass = masses[:, -1].sum() + (dustbin + bin_u + bin_v).exp()
            bin_v = bin_v + math.log(len(scores)) - mass.log()
    return Assignment(
        table._replace(scores=rows[:, :-1] + step[columns]), torch.cat([rows[:, -1], spare + step])
    )


def double_softmax(table: Table, matchability: Tensor) -> Assignment:
    """Each must choose the other, and both must be matchable. `matchability` is (N + M,) logits."""
    scores, columns, _ = table
    shifted = scores - table.column_maxima(scores)[columns]
    by_column = shifted - (table.column_sums(shifted.exp()) + _TINY).log()[columns]
    a, b = functional.logsigmoid(matchability).split([len(scores), table.width])
    both = scores.log_softmax(1) + by_column + a[:, None] + b[columns]
    return Assignment(
        table._replace(scores=both.where(scores > NEVER, NEVER)), functional.logsigmoid(-matchability)
    )
