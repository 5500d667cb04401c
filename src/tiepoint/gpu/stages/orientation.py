"""Dominant gradient directions, with one program for each keypoint, and the frames that follow from them."""

import functools
import math

import numpy as np
import torch
import triton.language as tl

from tiepoint.detectors.refiners.orientation import (
    DIRECTIONS,
    GRID,
    HARMONICS,
    SIDE,
    SYNTHESIS,
    WEIGHTS,
    Orientation,
)
from tiepoint.gpu.kernel import blocks, kernel, padded, power_of_two, upload
from tiepoint.gpu.stages.sampler import Pyramids, gradients, sample, upload_grids

FIELDS = tl.constexpr(7)  # of a keypoint: x, y, the frame row by row, and the score
_WARPS = 1
_BLOCK = 512
_SIDE, _HARMONICS, _DIRECTIONS = tl.constexpr(SIDE), tl.constexpr(HARMONICS), tl.constexpr(DIRECTIONS)
_ANGLE_STEP = tl.constexpr(2 * math.pi / DIRECTIONS)


def orient(
    pyramids: Pyramids, blobs: torch.Tensor, counts: torch.Tensor, refiner: Orientation | None, count: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """(B, count, FIELDS) keypoints and (B,) counts: the blobs in their order, each once or twice."""
    images, capacity, _ = blobs.shape
    angles, twice = blobs.new_zeros((images, capacity, 2)), counts.new_zeros((images, capacity))
    if refiner is not None:
        grids, places, weights, synthesis = _tables(blobs.device)
        _find_peaks[capacity, images](
            *(*pyramids.arguments, blobs, counts, grids, places, weights, synthesis),
            *(float(refiner.second), angles, twice, grids.shape[1], len(places), synthesis.shape[1]),
            num_warps=_WARPS,
        )
    keypoints, totals = blobs.new_empty((images, count, FIELDS.value)), torch.empty_like(counts)
    _rotate[blocks(capacity, _BLOCK), images](
        blobs, counts, angles, twice, capacity, keypoints, totals, count, _BLOCK
    )
    return keypoints, totals


@functools.cache
def _tables(device: torch.device) -> tuple[torch.Tensor, ...]:
    places = np.flatnonzero(WEIGHTS)
    room = power_of_two(len(places))
    return (
        upload_grids([GRID], device),
        upload(padded(places, room, fill=places[0]), np.int32, device),
        upload(padded(WEIGHTS[places], room), np.float32, device),
        upload(padded(SYNTHESIS.T, 2 * HARMONICS, power_of_two(len(SYNTHESIS))), np.float32, device),
    )


@kernel
def _find_peaks(
    words: tl.tensor,
    length: tl.int32,
    table: tl.tensor,
    levels: tl.int32,
    blobs: tl.tensor,
    counts: tl.tensor,
    grids: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    synthesis: tl.tensor,
    share: tl.float32,
    angles: tl.tensor,
    twice: tl.tensor,
    POINTS: tl.constexpr,
    PLACES: tl.constexpr,
    SEARCHED: tl.constexpr,
) -> None:
    if tl.program_id(0) >= tl.load(counts + tl.program_id(1)):
        return
    row = tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    x, y, sigma = tl.load(blobs + 4 * row), tl.load(blobs + 4 * row + 1), tl.load(blobs + 4 * row + 2)
    patch = sample(words, length, table, levels, x, y, sigma, 0.0, grids, 1, POINTS)
    gx, gy = gradients(tl.reshape(patch, (POINTS,)), tl.load(places + tl.arange(0, PLACES)), _SIDE)
    weight, size = tl.load(weights + tl.arange(0, PLACES)), tl.sqrt(gx * gx + gy * gy)
    twice_cos = (gx + gx) / tl.maximum(size, 1e-8)
    cos_before, sin_before, cos, sin = size * weight, 0 * weight, gx * weight, gy * weight
    direction = tl.arange(0, SEARCHED)
    before = tl.sum(cos_before) + tl.full((SEARCHED,), 0, tl.float32)
    for k in tl.static_range(_HARMONICS):
        before += tl.sum(cos) * tl.load(synthesis + 2 * k * SEARCHED + direction)
        before += tl.sum(sin) * tl.load(synthesis + (2 * k + 1) * SEARCHED + direction)
        cos_before, cos = cos, twice_cos * cos - cos_before
        sin_before, sin = sin, twice_cos * sin - sin_before

    middle = tl.gather(before, (direction + 1) % SEARCHED, 0)
    after = tl.gather(before, (direction + 2) % SEARCHED, 0)
    peak = (direction < _DIRECTIONS) & (middle > before) & (middle >= after)
    offset = tl.where(peak, (before - after) * 0.5 / ((before - middle) + (after - middle)), 0.0)
    height, angle = (
        tl.where(peak, middle + (after - before) * offset * 0.25, 0.0),
        (offset + direction) * _ANGLE_STEP,
    )
    tops: tl.tuple = ()
    for k in tl.static_range(2):
        tops += (tl.max(height),)
        chosen = direction == tl.min(tl.where(height == tops[k], direction, SEARCHED))
        tl.store(angles + 2 * row + k, tl.sum(tl.where(chosen, angle, 0.0)))
        height = tl.where(chosen, 0.0, height)
    tl.store(twice + row, (tops[1] > share * tops[0]).to(tl.int32))


@kernel
def _rotate(
    blobs: tl.tensor,
    counts: tl.tensor,
    angles: tl.tensor,
    twice: tl.tensor,
    capacity: tl.int32,
    keypoints: tl.tensor,
    totals: tl.tensor,
    count: tl.int32,
    BLOCK: tl.constexpr,
) -> None:
    image, first, lane = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK, tl.arange(0, BLOCK)
    twice += image * capacity
    earlier = tl.full((BLOCK,), 0, tl.int32)
    for start in range(0, first, BLOCK):
        earlier += tl.load(twice + start + lane)
    slot, length, extra = first + lane, tl.load(counts + image), tl.sum(earlier)
    live, row = slot < length, image * capacity + slot
    again = tl.load(twice + slot, live, 0)
    if tl.program_id(0) == tl.num_programs(0) - 1:
        tl.store(totals + image, tl.minimum(length + extra + tl.sum(again), count))
    place = slot + extra + tl.cumsum(again, 0) - again
    x, y = tl.load(blobs + 4 * row, live, 0.0), tl.load(blobs + 4 * row + 1, live, 0.0)
    sigma, score = tl.load(blobs + 4 * row + 2, live, 0.0), tl.load(blobs + 4 * row + 3, live, 0.0)
    for k in tl.static_range(2):
        angle = tl.load(angles + 2 * row + k, live, 0.0)
        cos, sin = sigma * tl.cos(angle), sigma * tl.sin(angle)
        fields, kept = (x, y, cos, -sin, sin, cos, score), live & (again >= k) & (place + k < count)
        for field in tl.static_range(FIELDS):
            tl.store(keypoints + (image * count + place + k) * FIELDS + field, fields[field], kept)


@kernel
def read_frame(keypoints: tl.tensor, row: tl.tensor) -> tl.tuple:
    """A keypoint's x, y, σ cos and σ sin."""
    keypoints += row * FIELDS
    return tl.load(keypoints), tl.load(keypoints + 1), tl.load(keypoints + 2), tl.load(keypoints + 4)
