"""The links between neighbouring pixels that build a component tree, in the order in which they do.

Most of a union-find over all links is wasted on pixels that are joined already, and on branches that cannot
be predicted. So vectors first sort the work into three kinds. A *seed* is a pixel that starts a component. A
*follower* joins a neighbour that has its component already. A *bridge* is any other link, unless it is the
highest of a 2×2 square and so can join nothing new. A photograph has about one bridge for six pixels.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, bits, lane_numbers, lowest_bit, select, vmax, vmin

LEVELS = 256
SEEDS, FOLLOWERS, BRIDGES, KINDS = range(4)
_RIM = LEVELS * KINDS  # the bucket of the image's outermost pixels, which are in no list


@dataclass(frozen=True, eq=False)
class Schedule:
    """What happens at each level. Pixels are numbered row by row.

    Attributes:
        levels: (H · W,) uint8: the lowest link of each pixel.
        leaders: (H · W,) uint32: the neighbour that a follower joins; 0 for the outermost pixels.
        events: uint32 scratch: a pixel, or for a bridge twice a pixel, plus 1 if it leads up and not left.
        starts: where the events of each level and kind start, at `level * KINDS + kind`.
    """

    levels: np.ndarray
    leaders: np.ndarray
    events: np.ndarray
    starts: np.ndarray


def schedule(down: np.ndarray, across: np.ndarray) -> Schedule:
    """The order of links by uint8 level: (H - 1, W) between rows, and (H, W - 1) between columns."""
    height, width = len(across), down.shape[1]
    size, padded = height * width, (height + 1) * width + 2 * LANES
    # Each pixel owns the links above it and to its left. The rim's missing links never close.
    up, left = (scratch(name, padded, np.uint8) for name in ("links up", "links left"))
    up[:width] = up[size:] = left[:size:width] = left[size:] = LEVELS - 1
    up[width:size], left[:size].reshape(height, width)[:, 1:] = down.ravel(), across
    levels, leaders = np.zeros(padded, np.uint8), np.empty(padded, np.int32)
    buckets = scratch("buckets", padded, np.uint16)
    _choose_leaders(up, left, width, size, levels, leaders, buckets)
    for array, value in (leaders, 0), (buckets, _RIM):
        rows = array[:size].reshape(height, width)
        rows[0] = rows[-1] = rows[:, 0] = rows[:, -1] = value
    leaders[size:] = 0
    bridges = np.empty(2 * size + 2 * LANES, np.uint32)
    bridges = bridges[: _find_bridges(up, left, width, size, leaders, bridges)]
    events, starts = np.empty(size + len(bridges), np.uint32), np.zeros(_RIM + 3, np.uint32)
    _sort(buckets[:size], bridges, up, left, starts, events)
    return Schedule(levels[:size], leaders[:size].view(np.uint32), events, starts)


@kernel
def _choose_leaders(
    up: np.ndarray,
    left: np.ndarray,
    width: int,
    size: int,
    levels: np.ndarray,
    leaders: np.ndarray,
    buckets: np.ndarray,
) -> None:
    """A pixel follows its lowest link, if the other end has a lower level or comes first in the image."""
    for at in range(0, size, LANES):
        lowest = vmin(vmin(load(up, at), load(left, at)), vmin(load(left, at + 1), load(up, at + width)))
        store(levels, at, lowest)
    for at in range(0, size, LANES):
        level, pixel = load(levels, at), lane_numbers() + at
        leader = select(
            (load(up, at + width) == level) & (load(levels, at + width) < level), pixel + width, pixel
        )
        leader = select((load(left, at + 1) == level) & (load(levels, at + 1) < level), pixel + 1, leader)
        leader = select(load(left, at) == level, pixel - 1, leader)
        leader = select(load(up, at) == level, pixel - width, leader)
        store(leaders, at, leader)
        store(buckets, at, select(leader == pixel, level * KINDS + SEEDS, level * KINDS + FOLLOWERS))


@kernel
def _find_bridges(
    up: np.ndarray, left: np.ndarray, width: int, size: int, leaders: np.ndarray, bridges: np.ndarray
) -> int:
    """Of two links with one level, the later in the image counts as higher, and left as later than up."""
    count = 0
    for at in range(width + 1, size, LANES):
        pixel, leader = lane_numbers() + at, load(leaders, at)
        north, west = load(up, at), load(left, at)
        corner = vmax(load(left, at - width), load(up, at - 1))
        east = vmax(load(left, at + 1 - width) - 1, vmax(load(up, at + 1), load(left, at + 1)))
        south = vmax(vmax(load(up, at + width - 1), load(up, at + width)), load(left, at + width))
        upwards = ((north < corner) | (north <= west)) & (north <= east)
        upwards &= (leader != pixel - width) & (load(leaders, at - width) != pixel)
        leftwards = (west < vmax(corner, north)) & (west <= south)
        leftwards &= (leader != pixel - 1) & (load(leaders, at - 1) != pixel)
        hits = bits(leftwards & (pixel < size)) | bits(upwards & (pixel < size)) << LANES
        while hits:
            lane = lowest_bit(hits)
            hits &= hits - 1
            bridges[count] = 2 * (at + (lane & (LANES - 1))) + (lane >= LANES)
            count += 1
    return count


@kernel(inline=True)
def _bucket_of(bridge: int, up: np.ndarray, left: np.ndarray) -> int:
    north, west = item(up, bridge >> 1), item(left, bridge >> 1)
    return (north if bridge & 1 else west) * KINDS + BRIDGES


@kernel
def _sort(
    buckets: np.ndarray,
    bridges: np.ndarray,
    up: np.ndarray,
    left: np.ndarray,
    starts: np.ndarray,
    events: np.ndarray,
) -> None:
    """A counting sort. It is stable, so every leader comes before its followers."""
    counts, places = starts[2:], starts[1:]
    for bucket in buckets:
        counts[bucket] += 1
    for bridge in bridges:
        counts[np.uint32(_bucket_of(bridge, up, left))] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for pixel in range(len(buckets)):
        own = item(buckets, pixel)
        events[places[own]] = pixel
        places[own] += 1
    for bridge in bridges:
        own = np.uint32(_bucket_of(bridge, up, left))
        events[places[own]] = bridge
        places[own] += 1
