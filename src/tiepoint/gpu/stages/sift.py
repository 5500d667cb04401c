"""SIFT and RootSIFT, with one program for each keypoint."""

import numpy as np
import torch
import triton.language as tl

from tiepoint.descriptors.blocks.gradients import ARCTANGENT
from tiepoint.descriptors.sift import CLIP, GRID, POOLING, SIDE, Sift
from tiepoint.gpu.kernel import kernel, padded, power_of_two, upload
from tiepoint.gpu.stages.orientation import read_frame
from tiepoint.gpu.stages.sampler import Pyramids, gradients, sample, upload_grids

_WARPS = 4
_SIDE, _CLIP = tl.constexpr(SIDE), tl.constexpr(CLIP)
_LINEAR, _CUBIC, _QUINTIC = map(tl.constexpr, ARCTANGENT)


class Histograms:
    """A `Sift` descriptor on a device."""

    def __init__(self, descriptor: Sift, device: torch.device) -> None:
        self._root, self._grids = descriptor.root, upload_grids([GRID], device)
        # For each of the 16 cells, the gradients that reach it and their shares.
        shares = np.kron(POOLING, POOLING)
        places = np.array([np.flatnonzero(cell) for cell in shares.T]).T
        room = power_of_two(len(places))
        self._shares = upload(padded(np.take_along_axis(shares, places, 0), room, 16), np.float32, device)
        self._places = upload(padded(places, room, 16), np.int32, device)

    def __call__(self, pyramids: Pyramids, keypoints: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        """(B, N, 128) uint8 descriptors."""
        images, count, _ = keypoints.shape
        rows = keypoints.new_empty((images, count, 128), dtype=torch.uint8)
        _describe[count, images](
            *(*pyramids.arguments, keypoints, counts, self._grids, self._places, self._shares),
            *(int(self._root), rows, self._grids.shape[1], len(self._places)),
            num_warps=_WARPS,
        )
        return rows


@kernel
def _eighths(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """The angle of (x, y) in eighths of a turn, from 0 to 8."""
    slope = tl.minimum(tl.abs(x), tl.abs(y)) / (tl.maximum(tl.abs(x), tl.abs(y)) + 1e-8)
    angle = slope * (_LINEAR + slope * slope * (slope * slope * _QUINTIC + _CUBIC))
    angle = tl.where(tl.abs(y) > tl.abs(x), 2 - angle, angle)
    angle = tl.where(x < 0, 4 - angle, angle)
    return tl.where(y < 0, 8 - angle, angle)


@kernel
def _describe(
    words: tl.tensor,
    length: tl.int32,
    table: tl.tensor,
    levels: tl.int32,
    keypoints: tl.tensor,
    counts: tl.tensor,
    grids: tl.tensor,
    places: tl.tensor,
    shares: tl.tensor,
    root: tl.int32,
    rows: tl.tensor,
    POINTS: tl.constexpr,
    WINDOW: tl.constexpr,
) -> None:
    if tl.program_id(0) >= tl.load(counts + tl.program_id(1)):
        return
    row = tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    x, y, cos, sin = read_frame(keypoints, row)
    patch = tl.reshape(sample(words, length, table, levels, x, y, cos, sin, grids, 1, POINTS), (POINTS,))
    inner = tl.minimum(tl.maximum(tl.arange(0, POINTS), _SIDE), POINTS - 1 - _SIDE)
    gx, gy = gradients(patch, inner, _SIDE)
    window = tl.arange(0, WINDOW * 16)
    place = tl.load(places + window)
    size = tl.gather(tl.sqrt(gx * gx + gy * gy), place, 0) * tl.load(shares + window)
    angle = tl.gather(_eighths(gx, -gy), place, 0)  # Lowe's y points up
    size, angle = tl.reshape(size, (WINDOW, 16)), tl.reshape(angle, (WINDOW, 16))

    direction = tl.arange(0, 8)[None, None, :]
    votes = tl.maximum(tl.abs(tl.abs(angle[:, :, None] - direction) - 4) - 3, 0.0) * size[:, :, None]
    histogram = tl.reshape(tl.sum(votes, 0), (128,))
    histogram = tl.minimum(histogram, tl.sqrt(tl.sum(histogram * histogram)) * _CLIP)
    histogram = tl.where(root != 0, tl.sqrt(histogram), histogram)
    histogram *= 512 / tl.sqrt(tl.sum(histogram * histogram) + 1e-12)
    tl.store(rows + row * 128 + tl.arange(0, 128), tl.minimum(histogram + 0.5, 255.0).to(tl.uint8))
