"""The best candidates within the masks, in a fixed order.

The leading bits of the scores deal the candidates into buckets. A candidate's rank is then the start of its
bucket plus the number in that bucket that beat it, which does not depend on the order in which they came.
"""

import numpy as np
import torch
import triton.language as tl

from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.selection import CLEARANCE, ranking
from tiepoint.gpu.extrema import Candidates
from tiepoint.gpu.kernel import blocks, kernel, upload

_BLOCK, _RANKED = 256, 64
# A bucket for each 128th of a power of two, from 2⁸ down to 2⁻²⁴.
_BUCKETS, _SHIFT, _HIGHEST = tl.constexpr(4096), tl.constexpr(16), tl.constexpr((127 + 8) << 7)
_CLEARANCE = tl.constexpr(CLEARANCE)


def strongest(
    found: Candidates,
    size: tuple[int, int],
    count: int,
    mask: torch.Tensor | None,
    valid: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The best `count` blobs of each image, as (B, count, 4), and (B,) int32: how many of them there are."""
    images, capacity = found.numbers.shape
    grid = blocks(capacity, _BLOCK), images
    sizes = found.counts.new_zeros((images, _BUCKETS.value))
    seats, rows = (torch.empty_like(found.numbers, dtype=torch.int32) for _ in range(2))
    keys = torch.empty_like(found.numbers)
    best, counts = found.blobs.new_empty((images, count, 4)), torch.empty_like(found.counts)
    _tally[grid](found.blobs, found.counts, mask, valid, *size, sizes, seats, capacity, _BLOCK)
    ends = sizes.cumsum(1, dtype=torch.int32)
    _deal[grid](found.blobs, found.numbers, found.counts, ends, seats, keys, rows, capacity, _BLOCK)
    _rank[blocks(capacity, _RANKED), images](
        found.blobs, ends, keys, rows, best, counts, count, capacity, _RANKED
    )
    return best, counts


def spread_out(
    blobs: torch.Tensor, counts: torch.Tensor, size: tuple[int, int], count: int, spread: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """What `strongest` gave for all candidates, ranked again for an even spread. This waits for the host."""
    best = blobs.new_empty((len(blobs), count, 4))
    for image, length in enumerate(counts.tolist()):
        rows = blobs[image, :length].cpu().numpy()
        order = ranking(Keypoints.from_points(rows[:, :2], scores=rows[:, 3]), size, count, spread)[:count]
        best[image, : len(order)] = upload(rows[order], np.float32, blobs.device)
    return best, counts.clamp(max=count)


@kernel
def _bucket(bits: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(_HIGHEST - (bits >> _SHIFT), 0), _BUCKETS - 1)


@kernel
def _look_up(
    mask: tl.tensor, x: tl.tensor, y: tl.tensor, width: tl.int32, height: tl.int32, live: tl.tensor
) -> tl.tensor:
    column = tl.minimum(tl.maximum((x + 0.5).to(tl.int32), 0), width - 1)
    row = tl.minimum(tl.maximum((y + 0.5).to(tl.int32), 0), height - 1)
    return tl.load(mask + tl.program_id(1).to(tl.int64) * width * height + row * width + column, live, 0) != 0


@kernel
def _tally(
    blobs: tl.tensor,
    counts: tl.tensor,
    mask: tl.tensor,
    valid: tl.tensor,
    width: tl.int32,
    height: tl.int32,
    sizes: tl.tensor,
    seats: tl.tensor,
    capacity: tl.int32,
    BLOCK: tl.constexpr,
) -> None:
    """Gives each allowed candidate a seat in its bucket, and the others -1."""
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
    bucket = image * _BUCKETS + _bucket(score.to(tl.int32, bitcast=True))
    tl.store(seats + at, tl.where(live, tl.atomic_add(sizes + bucket, 1, live, sem="relaxed"), -1), there)


@kernel
def _deal(
    blobs: tl.tensor,
    numbers: tl.tensor,
    counts: tl.tensor,
    ends: tl.tensor,
    seats: tl.tensor,
    keys: tl.tensor,
    rows: tl.tensor,
    capacity: tl.int32,
    BLOCK: tl.constexpr,
) -> None:
    """Lists the candidates bucket by bucket, under keys that no two share."""
    image, slot = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at = image * capacity + slot
    seat = tl.load(seats + at, slot < tl.minimum(tl.load(counts + image), capacity), -1)
    live = seat >= 0
    bits = tl.load(blobs + 4 * at + 3, live, 0.0).to(tl.int32, bitcast=True)
    place = image * capacity + tl.load(ends + image * _BUCKETS + _bucket(bits)) - 1 - seat
    tl.store(keys + place, (bits.to(tl.int64) << 32) | (0xFFFFFFFF - tl.load(numbers + at, live, 0)), live)
    tl.store(rows + place, slot, live)


@kernel
def _rank(
    blobs: tl.tensor,
    ends: tl.tensor,
    keys: tl.tensor,
    rows: tl.tensor,
    best: tl.tensor,
    counts: tl.tensor,
    count: tl.int32,
    capacity: tl.int32,
    BLOCK: tl.constexpr,
) -> None:
    image, first = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK
    ends += image * _BUCKETS
    keys += image * capacity
    total = tl.load(ends + (_BUCKETS - 1))
    if first == 0:
        tl.store(counts + image, tl.minimum(total, count))
    if first < total:
        highest = _bucket(tl.load(keys + first) >> 32)
        start = tl.load(ends + highest - 1, highest > 0, 0)
        if start < count:
            stop = tl.load(ends + _bucket(tl.load(keys + tl.minimum(first + BLOCK, total) - 1) >> 32))
            place = first + tl.arange(0, BLOCK)
            key, beaten = tl.load(keys + place, place < total, 0), tl.full((BLOCK, BLOCK), 0, tl.int32)
            for other in range(start, stop, BLOCK):
                others = other + tl.arange(0, BLOCK)
                beaten += (tl.load(keys + others, others < stop, 0)[:, None] > key[None, :]).to(tl.int32)
            rank = start + tl.sum(beaten, 0)
            live, field = (place < total) & (rank < count), tl.arange(0, 4)[None, :]
            row = image * capacity + tl.load(rows + image * capacity + place, live, 0)
            blob = tl.load(blobs + 4 * row[:, None] + field, live[:, None])
            tl.store(best + 4 * (image * count + rank)[:, None] + field, blob, live[:, None])
