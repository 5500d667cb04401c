"""One grey value a pixel, from 0 to 1, in two passes: the first finds the span and the second applies it."""

import math

import torch
import triton.language as tl

from tiepoint.gpu.kernel import blocks, kernel
from tiepoint.imaging.intensity import BRIGHTEST, DARKEST, LUMA
from tiepoint.imaging.tones import BULK, DWARFED, FILL_GAP

_BLOCK = 1024
_SAMPLES, _CAUTION = 1024, 1.5  # for a sample this small, stay this far from the limits of `Tones`
_SURVEYORS = 256  # programs that share an image in the first pass
_DARKEST, _BRIGHTEST = tl.constexpr(DARKEST), tl.constexpr(BRIGHTEST)
_RED, _BLUE = tl.constexpr(LUMA[0]), tl.constexpr(LUMA[2])
_INFINITY = tl.constexpr(float("inf"))


def intensity(pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
    """(B, H, W) intensities of (B, H, W, C) uint8 or float32, and which pixels hold data if some may not."""
    images, height, width, channels = pixels.shape
    area = height * width
    surveyors = min(blocks(area, _BLOCK), _SURVEYORS)
    findings = pixels.new_empty((images, surveyors, 6), dtype=torch.float64)
    grey = pixels.new_empty((images, height, width), dtype=torch.float32)
    gaps = channels in (2, 4) or pixels.is_floating_point()
    valid = torch.empty_like(grey, dtype=torch.bool) if gaps else None
    _survey[surveyors, images](pixels, findings, width, area, channels, _BLOCK)
    _stretch[blocks(area, _BLOCK), images](
        pixels, findings, grey, valid, surveyors, area, channels, _SURVEYORS, _BLOCK
    )
    return grey, valid


def doubtful(grey: torch.Tensor, valid: torch.Tensor | None) -> torch.Tensor:
    """(B,) bool: whether so few values set the span of each image that `Tones` might correct it."""
    step = math.isqrt(grey[0].numel() // _SAMPLES) | 1
    sample = grey[:, ::step, ::step]
    inside = (sample > 0) & (sample < 1)
    if valid is not None:
        inside &= valid[:, ::step, ::step]
    ordered, count = sample.where(inside, 0).flatten(1).sort(descending=True).values, inside.sum((1, 2))
    ranks = torch.stack([count * (100 - percent) // 100 for percent in (1, *BULK, 99)], 1)
    least, start, stop, most = ordered.gather(1, ranks).unbind(1)
    dwarfed = DWARFED * (stop - start) <= _CAUTION
    return dwarfed | (_CAUTION * torch.maximum(least, 1 - most) > FILL_GAP * (most - least))


@kernel
def _read(pixels: tl.tensor, at: tl.tensor, inside: tl.tensor, CHANNELS: tl.constexpr) -> tl.tuple:
    """Grey values, and whether they are data."""
    pixel = pixels + at * CHANNELS
    grey = tl.load(pixel, inside, 0).to(tl.float32)
    if CHANNELS >= 3:
        green, blue = (
            tl.load(pixel + 1, inside, 0).to(tl.float32),
            tl.load(pixel + 2, inside, 0).to(tl.float32),
        )
        grey = green + _RED * (grey - green) + _BLUE * (blue - green)
    known = inside & (tl.abs(grey) < _INFINITY)
    if CHANNELS % 2 == 0:
        known &= tl.load(pixel + (CHANNELS - 1), inside, 0) > 0
    return grey, known


@kernel
def _survey(
    pixels: tl.tensor,
    findings: tl.tensor,
    width: tl.int32,
    area: tl.int32,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Finds the span of the 2×2 blocks and that of the pixels, and the pixels' sum and number."""
    image = tl.program_id(1).to(tl.int64)
    pixels += image * area * CHANNELS
    low, high = tl.full((BLOCK,), _INFINITY, tl.float32), tl.full((BLOCK,), -_INFINITY, tl.float32)
    least, most = low, high
    total, number = tl.full((BLOCK,), 0, tl.float64), tl.full((BLOCK,), 0, tl.int32)
    for start in range(tl.program_id(0) * BLOCK, area, tl.num_programs(0) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        grey, known = _read(pixels, at, at < area, CHANNELS)
        least, most = (
            tl.where(known, tl.minimum(least, grey), least),
            tl.where(known, tl.maximum(most, grey), most),
        )
        total += tl.where(known, grey, 0.0).to(tl.float64)
        number += known.to(tl.int32)
        whole, darkest, brightest = known & (at % width < width - 1) & (at + width < area), grey, grey
        for corner in tl.static_range(1, 4):
            grey, whole = _read(pixels, at + corner % 2 + corner // 2 * width, whole, CHANNELS)
            darkest, brightest = tl.minimum(darkest, grey), tl.maximum(brightest, grey)
        low = tl.where(whole, tl.minimum(low, brightest), low)
        high = tl.where(whole, tl.maximum(high, darkest), high)
    findings += (image * tl.num_programs(0) + tl.program_id(0)) * 6
    found = tl.min(low), tl.max(high), tl.min(least), tl.max(most), tl.sum(total), tl.sum(number)
    for k in tl.static_range(6):
        tl.store(findings + k, found[k].to(tl.float64))


@kernel
def _stretch(
    pixels: tl.tensor,
    findings: tl.tensor,
    result: tl.tensor,
    valid: tl.tensor,
    surveyors: tl.int32,
    area: tl.int32,
    CHANNELS: tl.constexpr,
    SURVEYORS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    image, part = tl.program_id(1).to(tl.int64), tl.arange(0, SURVEYORS)
    found, there = findings + (image * surveyors + part) * 6, part < surveyors
    low, high = tl.min(tl.load(found, there, _INFINITY)), tl.max(tl.load(found + 1, there, -_INFINITY))
    if low >= high:  # nothing but single pixels
        low, high = (
            tl.min(tl.load(found + 2, there, _INFINITY)),
            tl.max(tl.load(found + 3, there, -_INFINITY)),
        )
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    grey, known = _read(pixels + image * area * CHANNELS, at, at < area, CHANNELS)
    if valid is not None:
        mean = tl.sum(tl.load(found + 4, there, 0)) / tl.sum(tl.load(found + 5, there, 0))
        grey = tl.where(known, grey, mean.to(tl.float32))
        tl.store(valid + image * area + at, known, at < area)
    grey = tl.where(high > low, (grey.to(tl.float64) - low) * (1 / (high - low)), 0.0).to(tl.float32)
    tl.store(result + image * area + at, tl.minimum(tl.maximum(grey, _DARKEST), _BRIGHTEST), at < area)
