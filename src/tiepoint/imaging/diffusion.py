"""The nonlinear scale space of AKAZE (Alcantarilla, Nuevo and Bartoli 2013).

The image evolves by ∂L/∂t = div(g ∇L) to the times σ²/2. The conductance g = 1 / (1 + |∇S|² / k²) falls at
edges, which stay sharp; S is L slightly blurred. From each level to the next, g is fixed for one cycle of
fast explicit diffusion (Grewenig, Weickert and Bruhn 2010). The levels that others see are the S.

Octaves and levels are those of the Gaussian scale space, and so are its tiles and pyramid.
"""

import functools
import math

import numpy as np

from tiepoint.compute.buffers import round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, lane_numbers, select, splat
from tiepoint.imaging.blur import ROWS_AT_ONCE, blur_rows, gaussian_taps
from tiepoint.imaging.octaves import Octave
from tiepoint.imaging.scale_space import PreparedImage, blur_tile

SMOOTHING = 0.75  # σ from L to S, in an octave's pixels; the paper's 1 would exceed the first level's
CONTRAST_PERCENTILE = 70  # of the image's gradients, which is k at σ = 1.6
DECAY = 0.375  # of k with each doubling of σ, for gradients in pixels of the image
STABLE_STEP = 0.25
# Diffusion reaches as far as its steps are many, but carries next to nothing beyond five times the last σ.
HALO = 16
_FLAT = 1e-4  # a smaller gradient does not count
_PROBES = 96  # rows and columns at which gradients are measured for k
_TAPS = gaussian_taps(SMOOTHING)


class NonlinearSpace(PreparedImage):
    """Get it by `space.derived(NonlinearSpace)`. Tiles have one level fewer than `Octave.count`, then spares.

    Attributes:
        contrast: k at σ = 1.6.
    """

    def __init__(self, space: PreparedImage) -> None:
        vars(self).update(vars(space), _grey=space.grey, _pyramid=None, _derived={})
        self.contrast = contrast_of(self.grey)

    def _fill(
        self, margin: int, needed: int, octave: Octave, source: np.ndarray, box: tuple[int, int, int, int]
    ) -> tuple[np.ndarray, int]:
        assert margin < HALO
        (taps, radii), (steps, contrasts) = octave.taps, _cycles(octave)
        box = (*box[:2], round_up(box[2], HALO), box[3])
        planes, inset = blur_tile(source, box, taps[:1], radii[:1], HALO + len(_TAPS), octave.count + 1)
        window = inset - HALO, inset + box[2] + HALO, inset - HALO, inset + box[3] + HALO
        lines = scratch("lines", (5, planes.shape[2]), np.float32)
        _evolve(planes, window, _TAPS, steps[: needed - 1], contrasts * self.contrast, lines)
        return planes, inset


def contrast_of(grey: np.ndarray) -> float:
    """The percentile of the gradients of S, on a grid that turns and mirrors with the image."""
    smooth = np.pad(np.r_[_TAPS[:0:-1], _TAPS], 1)
    filters = np.stack([smooth, (np.roll(smooth, 1) - np.roll(smooth, -1)) / 2])
    windows = []
    for length in grey.shape:
        half = np.linspace(0, (length - 1) / 2, min(_PROBES, length + 1) // 2).astype(int)
        around = np.r_[half, length - 1 - half][:, None] + np.arange(len(smooth)) - len(smooth) // 2
        windows.append(around.clip(0, length - 1))
    filtered = (filters @ grey[windows[0]]).take(windows[1], axis=2) @ filters.T
    lengths = np.hypot(filtered[:, 0, :, 1], filtered[:, 1, :, 0])
    lengths = lengths[lengths > _FLAT]
    return float(np.percentile(lengths, CONTRAST_PERCENTILE)) if len(lengths) else 1.0


def cycle(time: float) -> np.ndarray:
    """The fewest steps that add up to `time` and are stable together, though the longer alone are not."""
    count = math.ceil(math.sqrt(3 * time / STABLE_STEP + 0.25) - 0.5)
    steps = 1 / np.cos(np.pi * (2 * np.arange(count) + 1) / (4 * count + 2)) ** 2
    return steps * (time / steps.sum())


@functools.cache
def _cycles(octave: Octave) -> tuple[np.ndarray, np.ndarray]:
    """From each level to the next, in the octave's pixels: the steps, padded with 0, and the factor on k."""
    sigmas = octave.sigma(np.arange(octave.count - 1))
    cycles = [cycle(time) for time in np.diff((sigmas / octave.step) ** 2 / 2)]
    steps = np.array([np.pad(steps, (0, len(cycles[-1]) - len(steps))) for steps in cycles])
    return steps, octave.step * DECAY ** np.log2(sigmas[:-1] / 1.6)


@kernel
def _evolve(
    planes: np.ndarray,
    window: tuple[int, int, int, int],
    taps: np.ndarray,
    steps: np.ndarray,
    contrasts: np.ndarray,
    lines: np.ndarray,
) -> None:
    """Starts from the second plane, and writes the levels from there on. The last three are scratch."""
    (left, right, top, bottom), (count, rows, stride) = window, planes.shape
    plane, radius = rows * stride, len(taps) - 1
    now, then, conductance = (count - 3) * plane, (count - 2) * plane, (count - 1) * plane
    for at in range((top - radius) * stride, (bottom + radius) * stride, LANES):  # the rim stays as it starts
        value = load(planes, plane + at)
        store(planes, now + at, value)
        store(planes, then + at, value)
    for level in range(len(steps) + 1):
        smooth = (level + 1) * plane
        for y in range(top, bottom, ROWS_AT_ONCE):
            blur_rows(planes, now + y * stride, smooth + y * stride, stride, left, right, taps, radius, lines)
        if level < len(steps):
            _conduct(planes, smooth, conductance, window, contrasts[level])
            for step in steps[level]:
                if step > 0:
                    _diffuse(planes, now, then, conductance, window, step)
                    now, then = then, now


@kernel(inner=True)
def _conduct(
    planes: np.ndarray, source: int, target: int, window: tuple[int, int, int, int], contrast: float
) -> None:
    (left, right, top, bottom), stride, square = window, planes.shape[2], splat(4 * contrast * contrast)
    for row in range((top + 1) * stride, (bottom - 1) * stride, stride):
        for x in range(left, right, LANES):
            at = source + row + x
            across = load(planes, at + 1) - load(planes, at - 1)
            down = load(planes, at + stride) - load(planes, at - stride)
            store(planes, target + row + x, square / (square + across * across + down * down))


@kernel(inner=True)
def _diffuse(
    planes: np.ndarray,
    source: int,
    target: int,
    conductance: int,
    window: tuple[int, int, int, int],
    step: float,
) -> None:
    """One explicit step, two pixels inside the window."""
    (left, right, top, bottom), stride, half = window, planes.shape[2], splat(step / 2)
    for row in range((top + 2) * stride, (bottom - 2) * stride, stride):
        for x in range(left, right, LANES):
            at, g = source + row + x, conductance + row + x
            value, own, flow = load(planes, at), load(planes, g), splat(0.0)
            for away in (-1, 1, -stride, stride):
                flow += (load(planes, at + away) - value) * (load(planes, g + away) + own)
            column = lane_numbers() + x
            inside = (column >= left + 2) & (column < right - 2)
            store(planes, target + row + x, select(inside, value + flow * half, value))
