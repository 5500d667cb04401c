"""The segment test that FAST, ORB and BRISK share, on a vector of pixels at once.

A pixel's *contrast* is by how much all of some nine contiguous pixels on the ring around it are brighter
than it, or all darker. That is a maximum of minima, so it needs no decision tree and no branch.
"""

from collections.abc import Callable, Iterable

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item
from tiepoint.compute.pixels import (
    PIXELS,
    bytes_above,
    excess_bytes,
    load_pixels,
    max_bytes,
    min_bytes,
    store_pixels,
)
from tiepoint.compute.vector import Vector, lowest_bit, splat
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.binary.byte_pyramid import HEIGHT, OFFSET, STRIDE, WIDTH, ZOOM, BytePyramid

THRESHOLDS = 1, 254  # the least and greatest contrast that bytes can hold
RADIUS = 3
# A corner's row: its pixel, its contrast, and how far from the pixel's centre the contrast peaks.
X, Y, CONTRAST, DX, DY = range(5)
_STRIP_PIXELS = 1 << 19
_Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # of keypoints: xy, frames and scores


def find_corners(
    pyramid: BytePyramid,
    levels: Iterable[int],
    threshold: int,
    border: int,
    finish: Callable[[np.ndarray, np.ndarray, int, np.ndarray], int],
    *,
    between: bool = True,
) -> Keypoints:
    """The pixels whose contrast exceeds `threshold` and that of all eight neighbours, with upright frames.

    Args:
        border: no corner lies nearer than this to the edge of its level; at least `RADIUS`.
        finish: `finish(pixels, table, level, corners)` is called on all threads. It overwrites the start of
            the first rows with x, y, σ and score in the image, and returns how many it wrote.
        between: whether it needs the columns `DX` and `DY`.
    """
    pixels, table, strips = pyramid.pixels, pyramid.table, []
    for level in (level for level in levels if level < len(table)):
        _, stride, width, height = table[level, :ZOOM].tolist()
        if min(width, height) > 2 * border:
            rows = height - 2 * border
            pieces = max(round(rows * stride / _STRIP_PIXELS), 1)  # equal ones, so that threads share them
            spans = threads.spans(rows, max(-(-rows // pieces), 2))
            strips += [(level, top + border, bottom + border) for top, bottom in spans]
    pitch = int(table[0, STRIDE]) + 2 * PIXELS
    most = _STRIP_PIXELS // 2 + pitch  # peaks never touch, and a strip is at most half over its size

    def search(strip: tuple[int, int, int]) -> _Arrays:
        corners = scratch("corners", (most, 5), np.float32)
        lines = scratch("contrasts", (4, pitch), np.uint8)
        lists = scratch("hopeful vectors", (4, pitch // PIXELS), np.int64)
        count = _search(pixels, table, *strip, border, threshold, between, lines, lists, corners)
        return _unpacked(corners[: finish(pixels, table, strip[0], corners[:count])])

    parts = threads.run(search, strips) or [_unpacked(np.empty((0, 5), np.float32))]
    arrays = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Keypoints._of_checked(*arrays)  # made of bytes, so finite


def _unpacked(found: np.ndarray) -> _Arrays:
    count = len(found)
    arrays = (
        np.empty((count, 2), np.float32),
        np.empty((count, 2, 2), np.float32),
        np.empty(count, np.float32),
    )
    _unpack(found, *arrays)
    return arrays


@kernel
def _unpack(found: np.ndarray, xy: np.ndarray, frames: np.ndarray, scores: np.ndarray) -> None:
    for i in range(len(found)):
        xy[i, 0], xy[i, 1], scores[i] = found[i, 0], found[i, 1], found[i, 3]
        frames[i, 0, 0] = frames[i, 1, 1] = found[i, 2]
        frames[i, 0, 1] = frames[i, 1, 0] = 0


def _best_arc(inner: Callable[..., Vector], outer: Callable[..., Vector]) -> Callable[..., Vector]:
    """The `outer` extreme, over all arcs of nine, of the `inner` extreme within the arc."""

    @kernel(inline=True)
    def best_arc(ring: tuple[Vector, ...]) -> Vector:
        p0, p1, p2, p3, p4, p5, p6, p7, p8, p9, pa, pb, pc, pd, pe, pf = ring
        # Runs of two, of four, and then of eight with the better of the pixels at their ends.
        a, b, c, d = inner(p0, p1), inner(p2, p3), inner(p4, p5), inner(p6, p7)
        e, f, g, h = inner(p8, p9), inner(pa, pb), inner(pc, pd), inner(pe, pf)
        # Four arcs share each run of six.
        bc, de, fg, ha = inner(b, c), inner(d, e), inner(f, g), inner(h, a)
        first = inner(inner(bc, d), outer(inner(a, outer(pf, p8)), inner(e, outer(p1, pa))))
        second = inner(inner(de, f), outer(inner(c, outer(p3, pc)), inner(g, outer(p5, pe))))
        third = inner(inner(fg, h), outer(inner(e, outer(p7, p0)), inner(a, outer(p9, p2))))
        fourth = inner(inner(ha, b), outer(inner(g, outer(pb, p4)), inner(c, outer(pd, p6))))
        return outer(outer(first, second), outer(third, fourth))

    return best_arc


@kernel(inline=True)
def _least(x: Vector, y: Vector) -> Vector:
    return min_bytes(x, y)


@kernel(inline=True)
def _most(x: Vector, y: Vector) -> Vector:
    return max_bytes(x, y)


_brightest_arc, _darkest_arc = _best_arc(_least, _most), _best_arc(_most, _least)


@kernel(inline=True)
def contrasts(pixels: np.ndarray, at: int, stride: int) -> Vector:
    """The contrast of `PIXELS` pixels, whose row is at least `RADIUS` inside its level."""
    two, three = 2 * stride, 3 * stride
    ring = (
        load_pixels(pixels, at - three),
        load_pixels(pixels, at - three + 1),
        load_pixels(pixels, at - two + 2),
        load_pixels(pixels, at - stride + 3),
        load_pixels(pixels, at + 3),
        load_pixels(pixels, at + stride + 3),
        load_pixels(pixels, at + two + 2),
        load_pixels(pixels, at + three + 1),
        load_pixels(pixels, at + three),
        load_pixels(pixels, at + three - 1),
        load_pixels(pixels, at + two - 2),
        load_pixels(pixels, at + stride - 3),
        load_pixels(pixels, at - 3),
        load_pixels(pixels, at - stride - 3),
        load_pixels(pixels, at - two - 2),
        load_pixels(pixels, at - three - 1),
    )
    centre = load_pixels(pixels, at)
    return max_bytes(excess_bytes(_brightest_arc(ring), centre), excess_bytes(centre, _darkest_arc(ring)))


@kernel(inline=True)
def _bound(pixels: np.ndarray, at: int, stride: int) -> Vector:
    """No less than the contrast, since every arc holds one of any two opposite pixels."""
    centre, bright, dark = load_pixels(pixels, at), splat(-1), splat(0)
    for k in range(4):
        step = (0, 2, 3, 2)[k] * stride + (3, 2, 0, -2)[k]
        one, other = load_pixels(pixels, at + step), load_pixels(pixels, at - step)
        bright, dark = min_bytes(bright, max_bytes(one, other)), max_bytes(dark, min_bytes(one, other))
    return max_bytes(excess_bytes(bright, centre), excess_bytes(centre, dark))


@kernel(inline=True)
def vertex(before: float, middle: float, after: float) -> float:
    """The peak of the parabola through three values, within half a step of the middle one."""
    rise, fall = np.float32(middle) - np.float32(before), np.float32(middle) - np.float32(after)
    shift = np.float32(0.5) * (rise - fall) / max(rise + fall, np.float32(1e-6))
    return float(min(max(shift, np.float32(-0.5)), np.float32(0.5)))


@kernel
def _search(
    pixels: np.ndarray,
    table: np.ndarray,
    level: int,
    top: int,
    bottom: int,
    border: int,
    threshold: int,
    between: bool,
    lines: np.ndarray,
    lists: np.ndarray,
    corners: np.ndarray,
) -> int:
    """`lines` holds by how much the contrast of the last four rows exceeds the threshold.

    A branch on each vector would mispredict more than it saves. So each step lists the vectors that are
    left for the next: `lists` has those of an even and of an odd row, then the peaks' vectors and masks.
    """
    stride, width, height = table[level, STRIDE], table[level, WIDTH], table[level, HEIGHT]
    pitch, limit, count, listed = lines.shape[1], splat(threshold * 0x01010101), 0, 0
    for y in range(top - 1, bottom + 1):
        row, below = table[level, OFFSET] + y * stride, (y & 3) * pitch + PIXELS
        before, listed, hopeful, hopes = listed, 0, lists[y & 1], 0
        inside = RADIUS <= y < height - RADIUS
        if inside and 3 * before * PIXELS > width:  # in texture the bound rules out too few to pay its way
            for x in range(0, width, PIXELS):
                hopeful[np.uint64(hopes)] = x
                hopes += 1
        else:
            for x in range(0, width, PIXELS):
                store_pixels(lines, below + x, splat(0))
                if inside:
                    hopeful[np.uint64(hopes)] = x
                    hopes += bytes_above(_bound(pixels, row + x, stride), limit) != 0
        for x in hopeful[:hopes]:
            excess = excess_bytes(contrasts(pixels, row + x, stride), limit)
            store_pixels(lines, below + x, excess)
            hopeful[np.uint64(listed)] = x
            listed += bytes_above(excess, splat(0)) != 0
        lines[y & 3, PIXELS + RADIUS - 1] = lines[y & 3, PIXELS + width - RADIUS] = 0

        above, middle, peaked = ((y - 2) & 3) * pitch + PIXELS, ((y - 1) & 3) * pitch + PIXELS, 0
        for x in lists[~y & 1, : before if y > top else 0]:
            rival = max_bytes(load_pixels(lines, middle + x - 1), load_pixels(lines, middle + x + 1))
            for dx in range(-1, 2):
                rival = max_bytes(rival, load_pixels(lines, above + x + dx))
                rival = max_bytes(rival, load_pixels(lines, below + x + dx))
            peaks = bytes_above(load_pixels(lines, middle + x), rival)
            lists[2, np.uint64(peaked)], lists[3, np.uint64(peaked)] = x, peaks
            peaked += peaks != 0

        for k in range(peaked):
            peaks = lists[3, k]
            while peaks:
                x, peaks = lists[2, k] + lowest_bit(peaks), peaks & (peaks - 1)
                if not border <= x < width - border:
                    continue
                corner, own = corners[np.uint64(count)], item(lines, middle + x)
                corner[X], corner[Y], corner[CONTRAST] = x, y - 1, own + threshold
                if between:
                    corner[DX] = vertex(item(lines, middle + x - 1), own, item(lines, middle + x + 1))
                    corner[DY] = vertex(item(lines, above + x), own, item(lines, below + x))
                count += 1
    return count
