"""Local affine consistency, after AdaLAM (Cavalli, Larsson, Oswald, Sattler and Pollefeys 2020).

The two frames of a match say how its neighbourhood moves. True matches nearby move that way and have
similar frames; false ones rarely do. AdaLAM runs a small RANSAC around a few seeds; here every match is a
seed and its frames are the hypothesis, which costs about a millisecond.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tiepoint.compute.buffers import round_up
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load
from tiepoint.compute.vector import LANES, bits, count_bits, vmax
from tiepoint.core.errors import check_count, check_range
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches

_SAME_PLACE = 3.0  # pixels; nearer matches are one witness seen twice
_FRAME_TOLERANCE = 0.5  # of the difference between two local maps, relative to their size


@dataclass(frozen=True, kw_only=True)
class AffineFilter:
    """Keeps the matches that their neighbours agree with.

    Attributes:
        witnesses: how many neighbours must agree.
        radius: of the neighbourhood, as a share of the side of the area that the keypoints cover.
        tolerance: how far a neighbour may be from its predicted place, as a share of its distance.
        trusted: a match with at least this score needs no witness.
    """

    name: ClassVar[str] = "affine"
    witnesses: int = 4
    radius: float = 0.2
    tolerance: float = 0.35
    trusted: float = 0.2

    def __post_init__(self) -> None:
        check_count("witnesses", self.witnesses)
        check_range("radius", self.radius, 0, above=True)
        check_range("tolerance", self.tolerance, 0, above=True)
        check_range("trusted", self.trusted, 0)

    def keep(self, a: Keypoints, b: Keypoints, matches: Matches) -> np.ndarray:
        """(M,) bool."""
        return (matches.scores >= self.trusted) | (self.support(a, b, matches) >= self.witnesses)

    def support(self, a: Keypoints, b: Keypoints, matches: Matches) -> np.ndarray:
        """(M,) int32: how many other matches agree with each."""
        votes = np.zeros(len(matches), np.int32)
        if not len(matches):
            return votes
        reach_a, reach_b = (
            self.radius * math.sqrt(np.ptp(side.xy[:, 0]) * np.ptp(side.xy[:, 1])) for side in (a, b)
        )
        order = np.argsort(a.xy[matches.indices[:, 0], 0])
        a, b = a[matches.indices[order, 0]], b[matches.indices[order, 1]]
        table = np.full((8, round_up(len(order), LANES)), np.nan, np.float32)
        table[:, : len(order)] = np.hstack([a.xy, b.xy, local_maps(a, b).reshape(-1, 4)]).T
        windows = np.searchsorted(a.xy[:, 0], a.xy[:, :1] + np.float32([-reach_a, reach_a]))
        _count_witnesses(table, windows, reach_a, reach_b, float(self.tolerance), order, votes)
        return votes


def local_maps(a: Keypoints, b: Keypoints) -> np.ndarray:
    """(N, 2, 2): the linear map that takes each frame of `a` to its partner in `b`."""
    (p, q), (r, s) = a.frames.transpose(1, 2, 0)
    u, v = b.frames[:, :, 0].T, b.frames[:, :, 1].T
    with np.errstate(all="ignore"):  # a flat frame agrees with nothing
        return (np.array([u * s - v * r, v * p - u * q]) / (p * s - q * r)).transpose(2, 1, 0)


@kernel
def _count_witnesses(
    table: np.ndarray,
    windows: np.ndarray,
    reach_a: float,
    reach_b: float,
    tolerance: float,
    order: np.ndarray,
    votes: np.ndarray,
) -> None:
    """`table` has a column for each match, sorted by x in a: both positions, then the local map."""
    n = table.shape[1]
    for i in range(len(order)):
        xx, xy, yx, yy = table[4, i], table[5, i], table[6, i], table[7, i]
        allowance = _FRAME_TOLERANCE**2 * (xx * xx + xy * xy + yx * yx + yy * yy)
        count = 0
        for j in range(windows[i, 0] // LANES * LANES, windows[i, 1], LANES):
            ax, ay = load(table, j) - table[0, i], load(table, n + j) - table[1, i]
            bx, by = load(table, 2 * n + j) - table[2, i], load(table, 3 * n + j) - table[3, i]
            in_a, in_b = ax * ax + ay * ay, bx * bx + by * by
            near = (
                (in_a < reach_a**2) & (in_b < reach_b**2) & (in_a > _SAME_PLACE**2) & (in_b > _SAME_PLACE**2)
            )
            ex, ey = bx - ax * xx - ay * xy, by - ax * yx - ay * yy
            placed = ex * ex + ey * ey < vmax(in_b * tolerance**2, _SAME_PLACE**2)
            p, q = load(table, 4 * n + j) - xx, load(table, 5 * n + j) - xy
            r, s = load(table, 6 * n + j) - yx, load(table, 7 * n + j) - yy
            count += count_bits(bits(near & placed & (p * p + q * q + r * r + s * s < allowance)))
        votes[order[i]] = count
