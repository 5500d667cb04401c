"""Bicubic resizing of 8-bit pictures, with the weights that Pillow uses and several times its speed."""

import math

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, splat, to_float, to_int, vmax, vmin

_STRIP = 64  # rows of the result


def resize(pixels: np.ndarray, extent: tuple[float, float], out: np.ndarray, gain: float = 1) -> None:
    """Fills (h, w, C) uint8 `out` with `gain` times the part of `pixels` up to a width and height."""
    lefts, across = _weights(pixels.shape[1], extent[0], out.shape[1])
    tops, down = _weights(pixels.shape[0], extent[1], out.shape[0])

    def work(span: tuple[int, int]) -> None:
        rows = slice(*span)
        top, bottom = tops[span[0]], tops[span[1] - 1] + down.shape[1]
        shape = [bottom - top, *pixels.shape[1:]]
        source = scratch("resize source", math.prod(shape) + LANES, np.uint8)
        source[:-LANES].reshape(shape)[:] = pixels[top:bottom]
        passes = [(0, tops[rows] - top, down[rows]), (1, lefts, across)]
        # A pass along the rows fills few lanes, so it goes where there are fewer rows.
        for number, (axis, firsts, weights) in enumerate(passes[:: 1 if len(out) < extent[1] else -1]):
            length, shape[axis] = shape[axis], len(firsts)
            target = scratch(f"resize pass {number}", math.prod(shape) + LANES, np.uint8)
            before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            _resample(source, before, length, after, firsts, weights, float(gain if number else 1), target)
            source = target
        out[rows] = source[:-LANES].reshape(shape)

    threads.run(work, threads.spans(len(out), _STRIP))


def _weights(length: int, extent: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` results, its first sample and Keys's cubic, widened where the picture shrinks."""
    widening = max(extent / count, 1)
    centres, taps = (np.arange(count) + 0.5) * extent / count - 0.5, min(math.ceil(4 * widening), length)
    firsts = np.floor(centres - 2 * widening + 1).clip(0, length - taps).astype(np.int64)
    d = np.abs((firsts - centres)[:, None] + np.arange(taps)) / widening
    weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, (d < 2) * (((5 - d) * d - 8) * d / 2 + 2))
    return firsts, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _resample(
    source: np.ndarray,
    before: int,
    length: int,
    after: int,
    firsts: np.ndarray,
    weights: np.ndarray,
    gain: float,
    target: np.ndarray,
) -> None:
    """Along the middle axis of (before, length, after) bytes. Each store overwrites the last one's excess."""
    count, taps = weights.shape
    for outer in range(before):
        for n in range(count):
            start, place = (outer * length + firsts[n]) * after, (outer * count + n) * after
            for inner in range(0, after, LANES):
                total = splat(0.0)
                for tap in range(taps):
                    total += to_float(load(source, start + tap * after + inner)) * item(
                        weights, n * taps + tap
                    )
                store(target, place + inner, to_int(vmin(vmax(total, 0), 255) * gain + 0.5))
