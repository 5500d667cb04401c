"""Descriptor networks in 8-bit integers on tensor cores, with the same exact sums as on the CPU.

One kernel samples a patch, standardises it and applies the first layer. Every later layer is a matrix
product whose rows are the positions of all keypoints.
"""

from dataclasses import dataclass

import numpy as np
import torch
import triton.language as tl

from tiepoint.compute.buffers import round_up
from tiepoint.compute.layers import INPUT_EPSILON, INPUT_GAIN, INPUT_ZERO, IntegerNetwork, Layer
from tiepoint.core.errors import TiepointError
from tiepoint.descriptors.learned import CENTRE, LENGTH, LearnedDescriptor
from tiepoint.gpu.kernel import blocks, kernel, padded, power_of_two, upload
from tiepoint.gpu.stages.orientation import read_frame
from tiepoint.gpu.stages.sampler import Pyramids, sample, upload_grids
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.imaging.pyramid import UNITS

ACTIVATION_BYTES = 1 << 28  # of one layer; more keypoints than this holds go in turns
_ENTER = {"num_warps": 2}
_CONVOLVE = {"ROWS": 128, "DEPTH": 64, "num_warps": 4, "num_stages": 3}
_RUN = 64  # positions of the first layer in one product
_GROUP = 16  # channels are padded to the widest load
_MOST_SAMPLES, _MOST_TAPS, _MOST_OUTPUTS = 4096, 256, 256
_GAIN, _ZERO, _EPSILON = (
    tl.constexpr(INPUT_GAIN),
    tl.constexpr(INPUT_ZERO),
    tl.constexpr(INPUT_EPSILON * UNITS),
)
_LENGTH, _CENTRE = tl.constexpr(LENGTH), tl.constexpr(CENTRE)


@dataclass(frozen=True)
class _Stage:
    """A layer on the device. It writes `side`² positions of `width` channels, `columns` of them at a time."""

    layer: Layer
    weights: torch.Tensor
    affine: torch.Tensor
    side: int
    width: int
    columns: int


class Network:
    """A `LearnedDescriptor` on a device."""

    def __init__(self, descriptor: LearnedDescriptor, device: torch.device) -> None:
        network, layout = descriptor.model.network, descriptor.model.layout
        if not _fits(network, layout):
            raise TiepointError(
                f"{descriptor.name} cannot run on the GPU, which takes small integer networks"
            )
        self._grids, self._layout = upload_grids(layout.grids, device), layout
        self._stages: list[_Stage] = []
        side, depth = layout.side, network.channels
        for layer in network.layers:
            outputs, reach = layer.weight.shape[:2]
            first, last = not self._stages, layer is network.layers[-1]
            side = (side + 2 * layer.padding - reach) // layer.stride + 1
            width = outputs if last else round_up(outputs, _GROUP)
            columns = max(power_of_two(width), _GROUP) if first or last else min(power_of_two(width), 128)
            rows = padded(layer.weight, round_up(width, columns), reach, reach, depth)
            rows = rows.reshape(len(rows), -1)
            taps = (
                max(power_of_two(rows.shape[1]), 16) if first else round_up(rows.shape[1], _CONVOLVE["DEPTH"])
            )
            weights = upload(padded(rows, len(rows), taps), np.float16 if first else np.int8, device)
            affine = upload(padded(np.stack([layer.scale, layer.bias]), 2, len(rows)), np.float32, device)
            self._stages.append(_Stage(layer, weights, affine, side, width, columns))
            depth = width
        self._places = upload(self._first_places(), np.int32, device)

    def __call__(self, pyramids: Pyramids, keypoints: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        """(B, N, D) uint8 descriptors, from 0 to 127."""
        images, count, _ = keypoints.shape
        largest = max(stage.side**2 * stage.width for stage in self._stages)
        batch = max(ACTIVATION_BYTES // (images * largest), 1)
        parts = [
            self._run(pyramids, keypoints, counts, first, min(batch, count - first))
            for first in range(0, count, batch)
        ]
        return (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).view(torch.uint8)

    def _run(
        self, pyramids: Pyramids, keypoints: torch.Tensor, counts: torch.Tensor, first: int, number: int
    ) -> torch.Tensor:
        images, stage, (channels, side, _) = len(keypoints), self._stages[0], self._layout.shape
        source = keypoints.new_empty((images, number, stage.side**2 * stage.width), dtype=torch.int8)
        _enter[number, images](
            *(*pyramids.arguments, keypoints, counts, first, keypoints.shape[1]),
            *(self._grids, self._places, stage.weights, stage.affine, source),
            *(*self._grids.shape[:2], len(self._layout.grids[0].points), power_of_two(channels), side**2),
            *(stage.side**2, stage.width, *stage.weights.shape, self._places.shape[1]),
            **_ENTER,
        )
        for before, stage in zip(self._stages, self._stages[1:], strict=False):
            layer, target = stage.layer, source.new_empty((images, number, stage.side**2 * stage.width))
            grid = (
                blocks(number * stage.side**2, _CONVOLVE["ROWS"]),
                images,
                blocks(stage.width, stage.columns),
            )
            _convolve[grid](
                *(source, stage.weights, stage.affine, target, counts, first, number),
                *(before.side, before.width, layer.weight.shape[1], layer.stride, layer.padding),
                *(stage.side, stage.width, stage.weights.shape[1], stage is self._stages[-1], stage.columns),
                **_CONVOLVE,
            )
            source = target
        return source

    def _first_places(self) -> np.ndarray:
        """(runs, positions, taps): where the first layer's inputs lie among the samples, or -1 for none."""
        stage, grids = self._stages[0], self._layout.grids
        layer, taps = stage.layer, stage.weights.shape[1]
        places = np.arange(len(grids))[:, None] * self._grids.shape[1] + np.arange(len(grids[0].points))
        rim = (layer.padding,) * 2
        places = np.pad(places.reshape(self._layout.shape), [(0, 0), rim, rim], constant_values=-1)
        windows = np.lib.stride_tricks.sliding_window_view(places, layer.weight.shape[1:3], (1, 2))
        rows = (
            windows[:, :: layer.stride, :: layer.stride].transpose(1, 2, 3, 4, 0).reshape(stage.side**2, -1)
        )
        return padded(rows, round_up(len(rows), _RUN), taps, fill=-1).reshape(-1, _RUN, taps)


def _fits(network: object, layout: PatchLayout) -> bool:
    """Whether a patch, the first layer and a result each fit in one program."""
    if not isinstance(network, IntegerNetwork) or len(network.layers) < 2 or network.outputs % 4:
        return False
    weight = network.layers[0].weight
    return bool(
        np.prod(layout.shape) <= _MOST_SAMPLES
        and weight[0].size <= _MOST_TAPS
        and max(len(weight), network.outputs) <= _MOST_OUTPUTS
    )


@kernel
def _byte(value: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value + 0.5, 0.0), 127.0).to(tl.int8)


@kernel
def _enter(
    words: tl.tensor,
    length: tl.int32,
    table: tl.tensor,
    levels: tl.int32,
    keypoints: tl.tensor,
    counts: tl.tensor,
    first: tl.int32,
    count: tl.int32,
    grids: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    affine: tl.tensor,
    target: tl.tensor,
    GRIDS: tl.constexpr,
    POINTS: tl.constexpr,
    USED: tl.constexpr,
    CHANNELS: tl.constexpr,
    AREA: tl.constexpr,
    POSITIONS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    TAPS: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """The first layer. Its sums are few and short, and half precision holds their terms exactly."""
    image, row = tl.program_id(1).to(tl.int64), tl.program_id(0)
    if first + row >= tl.load(counts + image):
        return
    x, y, cos, sin = read_frame(keypoints, image * count + first + row)
    patch = sample(words, length, table, levels, x, y, cos, sin, grids, GRIDS, POINTS)
    patch = tl.reshape(patch, (CHANNELS, GRIDS * POINTS // CHANNELS))
    used = tl.arange(0, GRIDS * POINTS // CHANNELS)[None, :] % POINTS < USED
    patch = tl.where(used, patch - tl.sum(tl.where(used, patch, 0.0), 1)[:, None] / AREA, 0.0)
    patch *= _GAIN / (tl.sqrt(tl.sum(patch * patch, 1)[:, None] / AREA) + _EPSILON)
    inputs = tl.reshape((_byte(patch + _ZERO) - _ZERO).to(tl.float16), (GRIDS * POINTS,))

    column = tl.arange(0, COLUMNS)[None, :]
    matrix = tl.load(weights + column * TAPS + tl.arange(0, TAPS)[:, None])
    scale, bias = tl.load(affine + column), tl.load(affine + COLUMNS + column)
    target += (image * tl.num_programs(0) + row) * (POSITIONS * WIDTH)
    for start in tl.static_range(0, POSITIONS, RUN):
        place = tl.load(places + start * TAPS + tl.arange(0, RUN * TAPS))
        windows = tl.where(place < 0, 0.0, tl.gather(inputs, tl.maximum(place, 0), 0))
        sums = tl.dot(tl.reshape(windows, (RUN, TAPS)), matrix)
        position = start + tl.arange(0, RUN)[:, None]
        inside = (position < POSITIONS) & (column < WIDTH)
        tl.store(target + position * WIDTH + column, _byte(sums * scale + bias), inside)


@kernel
def _convolve(
    source: tl.tensor,
    weights: tl.tensor,
    affine: tl.tensor,
    target: tl.tensor,
    counts: tl.tensor,
    first: tl.int32,
    number: tl.int32,
    SOURCE_SIDE: tl.constexpr,
    CHANNELS: tl.constexpr,
    REACH: tl.constexpr,
    STRIDE: tl.constexpr,
    PADDING: tl.constexpr,
    SIDE: tl.constexpr,
    WIDTH: tl.constexpr,
    TAPS: tl.constexpr,
    LAST: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    image = tl.program_id(1).to(tl.int64)
    stop = tl.minimum(tl.load(counts + image) - first, number) * (SIDE * SIDE)
    if tl.program_id(0) * ROWS >= stop:
        return
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(2) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    top, left = row // SIDE % SIDE * STRIDE - PADDING, row % SIDE * STRIDE - PADDING
    corner = ((row // (SIDE * SIDE) * SOURCE_SIDE + top) * SOURCE_SIDE + left) * CHANNELS
    source += image * number * (SOURCE_SIDE * SOURCE_SIDE * CHANNELS)
    sums = tl.full((ROWS, COLUMNS), 0, tl.int32)
    for start in range(0, TAPS, DEPTH):
        # Each row of a window is one run of bytes in the source.
        tap = start + tl.arange(0, DEPTH)
        down, along = tap[None, :] // (REACH * CHANNELS), tap[None, :] % (REACH * CHANNELS)
        y, x = top + down, left + tap[None, :] // CHANNELS % REACH
        inside = (row < stop) & (down < REACH) & (y >= 0) & (y < SOURCE_SIDE) & (x >= 0) & (x < SOURCE_SIDE)
        windows = tl.load(source + (corner + down * (SOURCE_SIDE * CHANNELS) + along), inside, 0)
        sums = tl.dot(windows, tl.load(weights + column * TAPS + tap[:, None]), sums, out_dtype=tl.int32)
    scale, bias = tl.load(affine + column), tl.load(affine + tl.num_programs(2) * COLUMNS + column)
    values = sums.to(tl.float32) * scale + bias
    if LAST:
        values = values * (_LENGTH / tl.sqrt(tl.sum(values * values, 1)[:, None] + 1e-20)) + _CENTRE
    target += image * number * (SIDE * SIDE * WIDTH)
    tl.store(target + (row * WIDTH + column), _byte(values), (row < stop) & (column < WIDTH))
