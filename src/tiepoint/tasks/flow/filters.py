"""Interpolation, the mean and the median, as `scipy.ndimage` defines them, at several times its speed."""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, Vector, vmax, vmin


def read(values: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """(h, w) or (h, w, 2) values, interpolated at (H, W, 2) positions. Beyond its edge a map is constant."""
    planes, places = (np.require(np.atleast_3d(part), np.float32, ["C", "W"]) for part in (values, xy))
    result = np.empty(xy.shape[:2] + values.shape[2:], np.float32)
    _read(planes, places.reshape(-1, 2), result.reshape(-1, planes.shape[2]))
    return result


def box_mean(values: np.ndarray, size: int) -> np.ndarray:
    """Of (H, W) values over squares of an odd size, with the edges mirrored."""
    padded = np.require(np.pad(values, size // 2, "symmetric"), np.float32, "C")
    result, width = np.empty(values.shape, np.float32), padded.shape[1]
    _box_mean(padded, size, padded[: size - 1].sum(0, np.float64), np.empty(width, np.float32), result)
    return result


def median(motion: np.ndarray) -> np.ndarray:
    """Of each part of (H, W, 2) vectors, over 3 × 3."""
    height, width, _ = motion.shape
    padded = np.require(np.pad(motion, ((1, 1), (1, 1 + LANES), (0, 0)), "edge"), np.float32, "C")
    result = np.empty((height, *padded.shape[1:]), np.float32)
    _median(padded, width, result)
    return result[:, :width]


@kernel
def _read(planes: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    height, width, depth = planes.shape
    for k in range(len(places)):
        left, right, across = _between(places[k, 0], width)
        top, bottom, down = _between(places[k, 1], height)
        for plane in range(depth):
            a, b = top * width * depth + plane, bottom * width * depth + plane
            upper = item(planes, a + left * depth) * (1 - across) + item(planes, a + right * depth) * across
            lower = item(planes, b + left * depth) * (1 - across) + item(planes, b + right * depth) * across
            result[k, plane] = upper * (1 - down) + lower * down


@kernel(inline=True)
def _between(place: float, length: int) -> tuple[int, int, float]:
    """The two elements around a place, and the share of the second."""
    inside = min(place, length - 1.0) if place > 0 else 0.0  # NaN too stays inside
    low = int(inside)
    return low, min(low + 1, length - 1), inside - low


@kernel
def _box_mean(padded: np.ndarray, size: int, sums: np.ndarray, means: np.ndarray, result: np.ndarray) -> None:
    """Running sums down and then across, in float64 so that they do not drift."""
    for y in range(len(result)):
        for x in range(len(sums)):
            total = sums[x] + padded[y + size - 1, x]
            means[x], sums[x] = total / size, total - padded[y, x]
        total = 0.0
        for x in range(size - 1):
            total += means[x]
        for x in range(result.shape[1]):
            entering = np.float64(item(means, x + size - 1))
            result[y, x] = (total + entering) / size
            total += entering - means[x]


@kernel
def _median(padded: np.ndarray, width: int, result: np.ndarray) -> None:
    """With each column sorted, it is the middle of the highest low, the middle middle and the lowest high."""
    stride = 2 * padded.shape[1]
    for y in range(len(result)):
        for at in range(y * stride, y * stride + 2 * width, LANES):
            low0, middle0, high0 = _column(padded, at, stride)
            low1, middle1, high1 = _column(padded, at + 2, stride)
            low2, middle2, high2 = _column(padded, at + 4, stride)
            low, high = vmax(vmax(low0, low1), low2), vmin(vmin(high0, high1), high2)
            store(result, at, _middle(low, _middle(middle0, middle1, middle2), high))


@kernel(inline=True)
def _column(padded: np.ndarray, at: int, stride: int) -> tuple[Vector, Vector, Vector]:
    a, b, c = load(padded, at), load(padded, at + stride), load(padded, at + 2 * stride)
    return vmin(vmin(a, b), c), _middle(a, b, c), vmax(vmax(a, b), c)


@kernel(inline=True)
def _middle(a: Vector, b: Vector, c: Vector) -> Vector:
    return vmax(vmin(a, b), vmin(vmax(a, b), c))
