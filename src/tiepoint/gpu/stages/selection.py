"""The best candidates within the masks, in a fixed order.

Candidates are sorted by a `lead`, lowest first, and then by a `key` of score and number, which no two share.
The lead's top bits deal them into buckets. A candidate's rank is the start of its bucket plus the number in
that bucket that beat it, which does not depend on the order in which they came. To spread keypoints the
sort runs twice: by cell, for the rank within each, and then by the priority that follows from that.
"""

import torch
import triton.language as tl

from tiepoint.detectors.selection import CLEARANCE, spreading_grid
from tiepoint.gpu.kernel import blocks, kernel
from tiepoint.gpu.stages.extrema import Candidates

_TALLIED, _DEALT = 256, 1024
_RANK = {"BLOCK": 32, "num_warps": 4}
_BUCKETS, _SHIFT = tl.constexpr(8192), tl.constexpr(18)  # more than any grid has cells
_CLEARANCE = tl.constexpr(CLEARANCE)


def select(
    found: Candidates,
    size: tuple[int, int],
    count: int,
    spread: float,
    mask: torch.Tensor | None,
    valid: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The best blobs for a budget of `count`, as (B, N, 4), and (B,) int32: how many each image has."""
    (images, capacity), (columns, rows) = found.numbers.shape, spreading_grid(size, count)
    assert columns * rows <= _BUCKETS.value
    sizes, ends = (
        found.counts.new_zeros((2, images, _BUCKETS.value)),
        found.counts.new_empty((images, _BUCKETS.value)),
    )
    leads, seats, dealt_leads, slots = (torch.empty_like(found.numbers, dtype=torch.int32) for _ in range(4))
    keys, counts = torch.empty_like(found.numbers), torch.empty_like(found.counts)
    best = found.blobs.new_empty((images, min(count, capacity), 4))
    _tally[blocks(capacity, _TALLIED), images](
        *(found.blobs, found.counts, capacity, mask, valid, *size),
        *(
            columns if spread else 0,
            rows,
            columns / size[0],
            rows / size[1],
            sizes[0],
            leads,
            seats,
            _TALLIED,
        ),
    )
    for stage, last in enumerate([False, True] if spread else [True]):
        dealt = capacity, leads, seats, ends, dealt_leads, keys, slots
        _deal[blocks(capacity, _DEALT), images](
            found.blobs, found.numbers, found.counts, sizes[stage], *dealt, _DEALT, num_warps=16
        )
        _rank[blocks(capacity, _RANK["BLOCK"]), images](
            found.blobs, *dealt, float(spread), sizes[1], best, counts, best.shape[1], last, **_RANK
        )
    return best, counts


@kernel
def _look_up(
    mask: tl.tensor, x: tl.tensor, y: tl.tensor, width: tl.int32, height: tl.int32, live: tl.tensor
) -> tl.tensor:
    at = _whole(y + 0.5, height) * width + _whole(x + 0.5, width)
    return tl.load(mask + tl.program_id(1).to(tl.int64) * width * height + at, live, 0) != 0


@kernel
def _whole(value: tl.tensor, stop: tl.int32) -> tl.tensor:
    return tl.minimum(tl.maximum(value.to(tl.int32), 0), stop - 1)


@kernel
def _take_seat(sizes: tl.tensor, lead: tl.tensor, live: tl.tensor) -> tl.tensor:
    """A place in the lead's bucket, or -1."""
    bucket = sizes + tl.program_id(1) * _BUCKETS + (lead >> _SHIFT)
    return tl.where(live, tl.atomic_add(bucket, 1, live, sem="relaxed"), -1)


@kernel
def _tally(
    blobs: tl.tensor,
    counts: tl.tensor,
    capacity: tl.int32,
    mask: tl.tensor,
    valid: tl.tensor,
    width: tl.int32,
    height: tl.int32,
    columns: tl.int32,
    rows: tl.int32,
    per_x: tl.float32,
    per_y: tl.float32,
    sizes: tl.tensor,
    leads: tl.tensor,
    seats: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Seats each allowed candidate by its cell, or with no `columns`, by its score."""
    image, slot = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    there, at = slot < tl.minimum(tl.load(counts + image), capacity), image * capacity + slot
    score = tl.load(blobs + 4 * at + 3, there, 0.0)
    live = score > 0
    x, y = tl.load(blobs + 4 * at, live, 0.0), tl.load(blobs + 4 * at + 1, live, 0.0)
    if mask is not None:
        live = _look_up(mask, x, y, width, height, live)
    if valid is not None:
        reach = tl.load(blobs + 4 * at + 2, live, 0.0) * _CLEARANCE
        for k in tl.static_range(9):
            live = _look_up(valid, x + (k % 3 - 1) * reach, y + (k // 3 - 1) * reach, width, height, live)
    if columns > 0:
        bucket = _whole((y + 0.5) * per_y, rows) * columns + _whole((x + 0.5) * per_x, columns)
    else:  # 256 buckets for each power of two, from 2⁸ down
        bucket = _whole(((127 + 8) << 8) - (score.to(tl.int32, bitcast=True) >> 15), _BUCKETS)
    tl.store(leads + at, bucket << _SHIFT, there)
    tl.store(seats + at, _take_seat(sizes, bucket << _SHIFT, live), there)


@kernel
def _deal(
    blobs: tl.tensor,
    numbers: tl.tensor,
    counts: tl.tensor,
    sizes: tl.tensor,
    capacity: tl.int32,
    leads: tl.tensor,
    seats: tl.tensor,
    ends: tl.tensor,
    dealt_leads: tl.tensor,
    keys: tl.tensor,
    slots: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Lists the candidates bucket by bucket."""
    image, first = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK
    length = tl.minimum(tl.load(counts + image), capacity)
    if first > length:
        return
    buckets = image * _BUCKETS + tl.arange(0, _BUCKETS)
    stops = tl.cumsum(tl.load(sizes + buckets), 0)
    if first == 0:
        tl.store(ends + buckets, stops)
    slot = first + tl.arange(0, BLOCK)
    at = image * capacity + slot
    seat = tl.load(seats + at, slot < length, -1)
    live = seat >= 0
    lead, score = tl.load(leads + at, live, 0), tl.load(blobs + 4 * at + 3, live, 0.0)
    key = (score.to(tl.int32, bitcast=True).to(tl.int64) << 32) - tl.load(numbers + at, live, 0)
    place = image * capacity + tl.gather(stops, lead >> _SHIFT, 0) - 1 - seat
    tl.store(dealt_leads + place, lead, live)
    tl.store(keys + place, key, live)
    tl.store(slots + place, slot, live)


@kernel
def _rank(
    blobs: tl.tensor,
    capacity: tl.int32,
    leads: tl.tensor,
    seats: tl.tensor,
    ends: tl.tensor,
    dealt_leads: tl.tensor,
    keys: tl.tensor,
    slots: tl.tensor,
    spread: tl.float32,
    sizes: tl.tensor,
    best: tl.tensor,
    counts: tl.tensor,
    count: tl.int32,
    LAST: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Copies the best in their order, or before the `LAST` sort, seats every candidate by its priority."""
    image, first = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK
    ends += image * _BUCKETS
    dealt_leads += image * capacity
    keys += image * capacity
    total = tl.load(ends + (_BUCKETS - 1))
    if first == 0:
        tl.store(counts + image, tl.minimum(total, count))
    if first >= total:
        return
    lowest = tl.load(dealt_leads + first) >> _SHIFT
    highest = tl.load(dealt_leads + tl.minimum(first + BLOCK, total) - 1) >> _SHIFT
    start, stop = tl.load(ends + lowest - 1, lowest > 0, 0), tl.load(ends + highest)
    if LAST:
        stop = tl.where(start < count, stop, start)  # the rest are beyond the budget in any order
    place = first + tl.arange(0, BLOCK)
    live = place < total
    lead, key = tl.load(dealt_leads + place, live, 0), tl.load(keys + place, live, 0)
    at = image * capacity + tl.load(slots + image * capacity + place, live, 0)
    beaten = tl.full((BLOCK, BLOCK), 0, tl.int32)
    for other in range(start, stop, BLOCK):
        others = other + tl.arange(0, BLOCK)[:, None]
        other_lead = tl.load(dealt_leads + others, others < stop, 0x7FFFFFFF)
        higher = tl.load(keys + others, others < stop, 0) > key[None, :]
        beaten += tl.where(other_lead == lead[None, :], higher, other_lead < lead[None, :]).to(tl.int32)
    rank = start + tl.sum(beaten, 0)
    if LAST:
        live &= rank < count
        for k in tl.static_range(4):
            tl.store(best + 4 * (image * count + rank) + k, tl.load(blobs + 4 * at + k, live), live)
    else:
        in_cell = rank + 1 - tl.load(ends + (lead >> _SHIFT) - 1, lead > 0, 0)
        priority = (1 - spread) * tl.log(tl.load(blobs + 4 * at + 3, live, 1.0)) - spread * tl.log(
            in_cell.to(tl.float32)
        )
        lead = tl.minimum(tl.maximum(8 - priority, 0.0), 31.99) * 2**26
        tl.store(leads + at, lead.to(tl.int32), live)
        tl.store(seats + at, _take_seat(sizes, lead.to(tl.int32), live), live)
