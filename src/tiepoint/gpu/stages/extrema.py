"""Extrema of the differences of Gaussians, found and located in one launch for each tile."""

from dataclasses import dataclass

import torch
import triton.language as tl

from tiepoint.detectors.blocks.extrema import BORDER, FAINTEST, FARTHEST, NEWTON_STEPS, SLACK
from tiepoint.detectors.dog import Dog
from tiepoint.gpu.kernel import blocks, kernel
from tiepoint.gpu.stages.scale_space import DeviceTile
from tiepoint.imaging.octaves import LEVELS_PER_OCTAVE

_SCAN = {"ROWS": 2, "COLUMNS": 32, "num_warps": 1}
_BORDER, _NEWTON_STEPS, _FARTHEST = tl.constexpr(BORDER), tl.constexpr(NEWTON_STEPS), tl.constexpr(FARTHEST)
_LEVELS_PER_OCTAVE = tl.constexpr(LEVELS_PER_OCTAVE)
_AT_ONCE = tl.constexpr(32)


@dataclass(frozen=True)
class Candidates:
    """Each image's extrema, in no fixed order.

    Attributes:
        blobs: (B, capacity, 4) float32; x, y and σ in image pixels, and the score, 0 for a reject.
        numbers: (B, capacity) int64, under 2³²; they rise with the octave, row, level and column.
        counts: (B,) int32. A count over the capacity says that some were lost.
    """

    blobs: torch.Tensor
    numbers: torch.Tensor
    counts: torch.Tensor

    @classmethod
    def empty(cls, images: int, capacity: int, device: torch.device) -> "Candidates":
        """Room for `capacity` in each image."""
        return cls(
            torch.empty((images, capacity, 4), dtype=torch.float32, device=device),
            torch.empty((images, capacity), dtype=torch.int64, device=device),
            torch.zeros(images, dtype=torch.int32, device=device),
        )


def find_extrema(tile: DeviceTile, detector: Dog, found: Candidates) -> None:
    """Adds a tile's extrema to `found`."""
    octave, (images, planes, rows, stride) = tile.octave, tile.differences.shape
    least, edge = detector.contrast / LEVELS_PER_OCTAVE, float(detector.edge)
    _find[blocks(tile.width, _SCAN["COLUMNS"]), blocks(tile.height, _SCAN["ROWS"]), images](
        *(
            tile.differences,
            stride,
            rows * stride,
            tile.x,
            tile.y,
            tile.width,
            tile.height,
            octave.width,
            octave.height,
        ),
        *(float(octave.step), float(octave.sigma(0)), tile.earlier),
        *(SLACK * least, max(least, FAINTEST), edge),
        *(found.blobs, found.numbers, found.counts, found.numbers.shape[1], planes),
        **_SCAN,
    )


@kernel
def _find(
    planes: tl.tensor,
    stride: tl.int32,
    plane: tl.int32,
    left: tl.int32,
    top: tl.int32,
    width: tl.int32,
    height: tl.int32,
    octave_width: tl.int32,
    octave_height: tl.int32,
    step: tl.float32,
    sigma: tl.float32,
    earlier: tl.int64,
    floor: tl.float32,
    least: tl.float32,
    edge: tl.float32,
    blobs: tl.tensor,
    numbers: tl.tensor,
    counts: tl.tensor,
    capacity: tl.int32,
    PLANES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Lists a block's few extrema, then works through that list with every lane busy."""
    image = tl.program_id(2).to(tl.int64)
    planes += image * PLANES * plane
    blobs += image * capacity * 4
    numbers += image * capacity
    lane = tl.arange(0, ROWS * COLUMNS)
    x, y = tl.program_id(0) * COLUMNS + lane % COLUMNS, tl.program_id(1) * ROWS + lane // COLUMNS
    inside = (x >= tl.maximum(_BORDER - left, 1)) & (x < tl.minimum(octave_width - _BORDER - left, width - 1))
    inside &= (y >= tl.maximum(_BORDER - top, 1)) & (
        y < tl.minimum(octave_height - _BORDER - top, height - 1)
    )
    hits = _scan(planes + y * stride + x, inside, stride, plane, floor, PLANES)
    each = hits[0].to(tl.int32)
    for level in tl.static_range(1, PLANES - 2):
        each += hits[level].to(tl.int32)
    total = tl.sum(each)
    if total > 0:
        first = tl.atomic_add(counts + image, total, sem="relaxed")
        slot = first + tl.cumsum(each, 0) - each
        for level in tl.static_range(PLANES - 2):
            tl.store(numbers + slot, (level + 1) * plane + y * stride + x, hits[level] & (slot < capacity))
            slot += hits[level].to(tl.int32)
        tl.debug_barrier()

        stop = tl.minimum(first + total, capacity)
        for start in range(first, stop, _AT_ONCE):
            slots = start + tl.arange(0, _AT_ONCE)
            live = slots < stop
            at = tl.load(numbers + slots, live, 0).to(tl.int32)
            dx, dy, dlevel, response = _locate(planes + at, live, stride, plane, edge)
            column, row, layer = left + at % stride, top + at % plane // stride, at // plane
            scale = sigma * tl.exp2((layer + dlevel) / _LEVELS_PER_OCTAVE)
            score = tl.where(response >= least, response * tl.sqrt(scale), 0.0)
            blob = (column + dx) * step, (row + dy) * step, scale, score
            for k in tl.static_range(4):
                tl.store(blobs + 4 * slots + k, blob[k], live)
            tl.debug_barrier()  # every warp has read the places that the numbers replace
            number = (row.to(tl.int64) * (PLANES - 2) + layer - 1) * octave_width + column
            tl.store(numbers + slots, earlier + number, live)


@kernel
def _scan(
    at: tl.tensor,
    inside: tl.tensor,
    stride: tl.int32,
    plane: tl.int32,
    floor: tl.float32,
    PLANES: tl.constexpr,
) -> tl.tuple:
    """Marks the samples of each inner plane that are beyond all 26 neighbours; of equals, the first."""
    centres: tl.tuple = ()
    lows: tl.tuple = ()
    highs: tl.tuple = ()
    for level in tl.static_range(PLANES):
        centre = at + level * plane
        centres += (tl.load(centre, inside, 0.0),)
        # The four neighbours in the plane that come before the sample, and then the four after it.
        for side in tl.static_range(-1, 2, 2):
            low = tl.load(centre + side, inside, 0.0)
            high, line = low, centre + side * stride
            for dx in tl.static_range(-1, 2):
                value = tl.load(line + dx, inside, 0.0)
                low, high = tl.minimum(low, value), tl.maximum(high, value)
            lows += (low,)
            highs += (high,)
    hits: tl.tuple = ()
    for level in tl.static_range(1, PLANES - 1):
        value, below, above = centres[level], centres[level - 1], centres[level + 1]
        low_before, high_before = tl.minimum(below, -floor), tl.maximum(below, floor)
        low, high = above, above
        for k in tl.static_range(2 * level - 2, 2 * level + 1):
            low_before, high_before = tl.minimum(low_before, lows[k]), tl.maximum(high_before, highs[k])
            low, high = tl.minimum(low, lows[k + 3]), tl.maximum(high, highs[k + 3])
        hits += (((value > high_before) & (value >= high)) | ((value < low_before) & (value <= low)),)
    return hits


@kernel
def _differentiate(cube: tl.tuple, at: tl.tensor) -> tl.tuple:
    """Replaces the last axis of a 3×3×3 cube by a new first axis: derivatives 0, 1 and 2 along it."""
    values: tl.tuple = ()
    slopes: tl.tuple = ()
    curvatures: tl.tuple = ()
    for k in tl.static_range(0, 27, 3):
        slope, curvature = (cube[k + 2] - cube[k]) * 0.5, cube[k] + cube[k + 2] - cube[k + 1] - cube[k + 1]
        values += (cube[k + 1] + at * (slope + curvature * at * 0.5),)
        slopes += (slope + curvature * at,)
        curvatures += (curvature,)
    return values + slopes + curvatures


@kernel
def _locate(at: tl.tensor, live: tl.tensor, stride: tl.int32, plane: tl.int32, edge: tl.float32) -> tl.tuple:
    """Offsets in x, y and level by Newton's method, and the absolute response, which is 0 for a reject."""
    cube: tl.tuple = ()
    for k in tl.static_range(27):
        cube += (tl.load(at + ((k // 9 - 1) * plane + (k // 3 % 3 - 1) * stride) + (k % 3 - 1), live, 0.0),)
    x = tl.full(at.shape, 0, tl.float32)
    y, s = x, x
    for _ in tl.static_range(_NEWTON_STEPS):
        d = _differentiate(_differentiate(_differentiate(cube, x), y), s)
        gx, gy, gs, xx, yy, ss, xy, xs, ys = d[1], d[3], d[9], d[2], d[6], d[18], d[4], d[10], d[12]
        cxx, cyy, css = yy * ss - ys * ys, xx * ss - xs * xs, xx * yy - xy * xy
        cxy, cxs, cys = xs * ys - xy * ss, xy * ys - xs * yy, xy * xs - xx * ys
        inverse = 1 / (xx * cxx + xy * cxy + xs * cxs)
        x -= (cxx * gx + cxy * gy + cxs * gs) * inverse
        y -= (cxy * gx + cyy * gy + cys * gs) * inverse
        s -= (cxs * gx + cys * gy + css * gs) * inverse
    near = (tl.abs(x) < _FARTHEST) & (tl.abs(y) < _FARTHEST) & (tl.abs(s) < _FARTHEST)
    rounded = (xx + yy) * (xx + yy) * edge < css * ((edge + 1) * (edge + 1))
    return x, y, s, tl.where(near & rounded, tl.abs(d[0]), 0.0)
