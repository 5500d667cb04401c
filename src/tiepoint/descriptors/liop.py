"""LIOP (Wang, Fan and Wu, "Local intensity order pattern for feature description", ICCV 2011).

The samples of a disc are split into six equal groups by brightness. Each has four neighbours on a small
circle, counted from the one that lies outwards, and votes in its group for the order of their brightness. A
vote grows with the number of pairs of neighbours that clearly differ. Nothing depends on the frame's angle,
and little on any rising change of the grey values. Equal samples always fall in one group.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import aligned
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.vector import LANES, Vector, select, splat
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks.rows import RADII, byte_rows, normalised, stretch
from tiepoint.imaging.sampler import Grid
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Descriptor, number

SIDE, REACH = 32, 3.5  # of the patch, and of the circle of neighbours, in samples
GROUPS, ORDERS = 6, 24
CLEAR = 5 / 255  # of the patch's range
_HALVINGS = 16  # of the range, in the search for a group's limit
_BLUR = 0.6  # in samples
GAIN = 280  # lower than usual, since a few orders take most votes


@dataclass(frozen=True, kw_only=True)
class Liop(Descriptor):
    """144 bytes: 24 orders in each of six groups, darkest first.

    Attributes:
        radius: half the patch's width, in σ.
    """

    family = "liop"
    ratio = 0.9
    radius: float = number(9.0, *RADII)

    @property
    def grid(self) -> Grid:
        """The samples that the disc and its neighbours need."""
        square = Grid.square(SIDE, self.radius, _BLUR * 2 * float(self.radius) / SIDE)
        return Grid(square.points[_plan()[0]], square.blur)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        return byte_rows(space, keypoints, [self.grid], _histograms, GROUPS * ORDERS, gain=GAIN)


def _histograms(patches: np.ndarray) -> np.ndarray:
    counts = aligned((len(patches), GROUPS * ORDERS, LANES), np.float32)
    counts.fill(0)
    stretch(patches)
    _vote(patches, *_plan()[1:], counts)
    return normalised(counts)


@functools.cache
def _plan() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Which samples of the square are needed; and, as offsets into those, the (S,) samples of the disc and
    the (S, 4, 4) corners around their neighbours, with bilinear weights."""
    middle = (SIDE - 1) / 2
    v, u = np.indices((SIDE, SIDE)).reshape(2, -1) - middle
    disc = np.flatnonzero(np.hypot(u, v) < middle - REACH)
    at = (u + 1j * v)[disc, None]
    neighbours = (at + REACH * at / abs(at) * 1j ** np.arange(4))[..., None] + middle * (1 + 1j)
    x = np.floor(neighbours.real) + np.array([0, 1, 0, 1])
    y = np.floor(neighbours.imag) + np.array([0, 0, 1, 1])
    weights = (1 - abs(neighbours.real - x)) * (1 - abs(neighbours.imag - y))
    corners = (y * SIDE + x).astype(np.int64)
    needed = np.union1d(disc, corners)
    disc, corners = (needed.searchsorted(samples) * LANES for samples in (disc, corners))
    return needed, disc, corners, weights.astype(np.float32)


@kernel(inline=True)
def _neighbour(patch: np.ndarray, corners: np.ndarray, weights: np.ndarray, at: int) -> Vector:
    """Built from differences, so that a flat area gives exact ties."""
    first = value = load(patch, item(corners, at))
    for k in range(at + 1, at + 4):
        value += (load(patch, item(corners, k)) - first) * item(weights, k)
    return value


@kernel(inner=True)
def _find_limits(patch: np.ndarray, disc: np.ndarray, limits: np.ndarray) -> None:
    """The brightness from which each group after the first starts."""
    for group in range(GROUPS - 1):
        low, step, darker = splat(0.0), 0.5, (group + 1) * len(disc) // GROUPS
        for _ in range(_HALVINGS):
            trial, count = low + step, splat(0)
            for sample in range(len(disc)):
                count += select(load(patch, item(disc, sample)) < trial, splat(1), 0)
            low, step = select(count <= darker, trial, low), step / 2
        store(limits, group * LANES, low)


@kernel
def _vote(
    patches: np.ndarray, disc: np.ndarray, corners: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> None:
    limits, around = local((GROUPS, LANES), np.float32), local((4, LANES), np.float32)
    bins, votes = local(LANES, np.int32), local(LANES, np.float32)
    for block in range(len(patches)):
        patch, histogram = patches[block], counts[block]
        _find_limits(patch, disc, limits)
        for sample in range(len(disc)):
            own, place, vote = load(patch, item(disc, sample)), splat(0), splat(1.0)
            for group in range(GROUPS - 1):
                place += select(own >= load(limits, group * LANES), splat(ORDERS), 0)
            for k in range(4):
                store(around, k * LANES, _neighbour(patch, corners, weights, 16 * sample + 4 * k))
            for i in range(3):
                for j in range(i + 1, 4):  # the order's number is its Lehmer code
                    apart = load(around, i * LANES) - load(around, j * LANES)
                    place += select(apart > 0, splat((6, 2, 1)[i]), 0)
                    vote += select(abs(apart) > CLEAR, splat(1.0), 0)
            store(bins, 0, place)
            store(votes, 0, vote)
            for lane in range(LANES):
                histogram[np.uint32(bins[lane]), lane] += votes[lane]
