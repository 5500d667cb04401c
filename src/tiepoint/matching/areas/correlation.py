"""Block correlation: how well each block of one image fits the other at every small shift.

Each lane holds one block, under its own pair of affine frames. So the same kernel serves a homography, a
deformation, and the surroundings of the tie points in a scene with depth.
"""

from typing import NamedTuple

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, local, store
from tiepoint.compute.unroll import unrolled
from tiepoint.compute.vector import LANES, Vector, dot2, select, splat, to_float, to_int, vmax, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.sampler import frame_blocks, from_blocks
from tiepoint.matching.areas.channels import ImagePair

_RUN = 5  # shifts along a row whose sums stay in registers; the reach is 2, 7 or 12
_UNIT = 256.0  # of the channels as 16-bit integers, whose sums over 64 × 64 samples then fit in 32 bits
_SAMPLES_AT_ONCE = 50_000  # of windows, whose channels then stay in the cache


class Surfaces(NamedTuple):
    """The correlation of N blocks.

    Attributes:
        unsigned, signed: (N, S, S) for the shifts up to the reach, without and with the signs of the edges.
        contrast: (N, 2), the mean gradient in each image, as a share of its range for each sample.
    """

    unsigned: np.ndarray
    signed: np.ndarray
    contrast: np.ndarray

    @property
    def combined(self) -> np.ndarray:
        """Both. The square lets edges keep or reverse their signs, and counts where a whole block does so."""
        return (self.unsigned + self.signed**2) / 2


def correlate_blocks(images: ImagePair, a: Keypoints, b: Keypoints, side: int, reach: int) -> Surfaces:
    """Normalised cross-correlation of blocks of `side` samples. A frame's unit is one sample; b's moves."""
    span, wide = 2 * reach + 1, side + 2 * reach
    assert span % _RUN == 0
    fixed, moving = frame_blocks(a), frame_blocks(b)
    surfaces = np.empty((len(fixed), 2 * span * span, LANES), np.float32)
    contrast = np.empty((len(fixed), 2, LANES), np.float32)
    for image in images:
        image.pyramids()  # or each thread would build its own

    def work(share: tuple[int, int]) -> None:
        part = slice(*share)
        templates, contrast[part, 0] = images[0].block_channels(fixed[part], side, "templates")
        windows, contrast[part, 1] = images[1].block_channels(moving[part], wide, "windows")
        words = scratch("words", (2, wide * wide * LANES), np.int32)
        sums = scratch("sums", (3, (wide + 1) ** 2 * LANES), np.float32)
        _correlate(templates, windows, side, wide, words, sums, surfaces[part])

    threads.run(work, threads.shares(len(fixed), max(_SAMPLES_AT_ONCE // (LANES * wide**2), 1)))
    both = from_blocks(surfaces, len(a)).reshape(-1, 2, span, span)
    return Surfaces(both[:, 0], both[:, 1], from_blocks(contrast, len(a)))


@kernel(inline=True)
def _packed(x: Vector, y: Vector) -> Vector:
    return (to_int(x * _UNIT) & 0xFFFF) | (to_int(y * _UNIT) << 16)


@kernel(inline=True)
def _pack_template(xs: np.ndarray, ys: np.ndarray, words: np.ndarray) -> Vector:
    """Packs two channels less their means, which leave out the samples without data. Returns their energy."""
    mean_x = mean_y = count = energy = splat(0.0)
    for at in range(0, xs.size, LANES):
        x, y = load(xs, at), load(ys, at)
        mean_x, mean_y, count = mean_x + x, mean_y + y, count + select((x != 0) | (y != 0), splat(1.0), 0)
    mean_x, mean_y = mean_x / vmax(count, 1), mean_y / vmax(count, 1)
    for at in range(0, xs.size, LANES):
        x, y = load(xs, at), load(ys, at)
        known = (x != 0) | (y != 0)
        x, y = select(known, x - mean_x, 0), select(known, y - mean_y, 0)
        store(words, at, _packed(x, y))
        energy += x * x + y * y
    return energy


@kernel(inline=True)
def _pack_window(xs: np.ndarray, ys: np.ndarray, wide: int, words: np.ndarray, sums: np.ndarray) -> None:
    """Packs two channels, and fills the integral images of both and of their energy."""
    stride, plane = (wide + 1) * LANES, sums.shape[1]
    for k in range(3):
        for i in range(wide + 1):
            store(sums, k * plane + i * LANES, splat(0.0))
            store(sums, k * plane + i * stride, splat(0.0))
    for row in range(wide):
        sum_x = sum_y = energy = splat(0.0)
        for column in range(wide):
            at, above = (row * wide + column) * LANES, row * stride + (column + 1) * LANES
            x, y = load(xs, at), load(ys, at)
            store(words, at, _packed(x, y))
            sum_x, sum_y, energy = sum_x + x, sum_y + y, energy + x * x + y * y
            store(sums, above + stride, load(sums, above) + sum_x)
            store(sums, plane + above + stride, load(sums, plane + above) + sum_y)
            store(sums, 2 * plane + above + stride, load(sums, 2 * plane + above) + energy)


@kernel(inline=True)
def _box(sums: np.ndarray, at: int, across: int, down: int) -> Vector:
    return load(sums, at + down + across) - load(sums, at + down) - load(sums, at + across) + load(sums, at)


@kernel(inline=True)
def _accumulate(n: int, totals: np.ndarray, word: Vector, window: np.ndarray, at: int) -> None:
    store(totals, n * LANES, dot2(load(totals, n * LANES), word, load(window, at + n * LANES)))


@kernel
def _correlate(
    templates: np.ndarray,
    windows: np.ndarray,
    side: int,
    wide: int,
    words: np.ndarray,
    sums: np.ndarray,
    surfaces: np.ndarray,
) -> None:
    span, template, window = wide - side + 1, words[0], words[1]
    across, down, plane = side * LANES, side * (wide + 1) * LANES, sums.shape[1]
    totals, products = local((_RUN, LANES), np.int32), local((_RUN, LANES), np.int32)
    for group in range(len(templates)):
        for k in range(2):
            energy = _pack_template(templates[group, 2 * k], templates[group, 2 * k + 1], template)
            _pack_window(windows[group, 2 * k], windows[group, 2 * k + 1], wide, window, sums)
            for dy in range(span):
                for dx in range(0, span, _RUN):
                    for n in range(_RUN):
                        store(totals, n * LANES, splat(0))
                    for row in range(side):
                        start = ((row + dy) * wide + dx) * LANES
                        for column in range(0, across, LANES):
                            word = load(template, row * across + column)
                            unrolled(_RUN, _accumulate, (totals, word, window, start + column))
                    for n in range(_RUN):  # a copy keeps every index into `totals` a constant
                        store(products, n * LANES, load(totals, n * LANES))
                    for n in range(_RUN):
                        at = (dy * (wide + 1) + dx + n) * LANES
                        x, y = _box(sums, at, across, down), _box(sums, plane + at, across, down)
                        variance = _box(sums, 2 * plane + at, across, down) - (x * x + y * y) / side**2
                        # The floor keeps a nearly empty window from correlating well by chance.
                        norm = vsqrt(energy * vmax(variance, energy * 0.1) + 1e-3) * _UNIT**2
                        to = ((k * span + dy) * span + dx + n) * LANES
                        store(surfaces[group], to, to_float(load(products, n * LANES)) / norm)
