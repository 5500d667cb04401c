"""Arithmetic on (H, W, 2) displacement fields."""

import numpy as np
from scipy import ndimage


def grid(like: np.ndarray) -> np.ndarray:
    """(H, W, 2): the x and y of each of its elements."""
    return np.dstack([*np.indices(like.shape[:2], np.float32)[::-1]])


def lengths(vectors: np.ndarray) -> np.ndarray:
    """(H, W). NumPy's own norm is slow along so short an axis."""
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def read(values: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """(h, w) or (h, w, 2) values, interpolated at (H, W, 2) positions. Beyond its edge a map is constant."""
    if values.ndim == 3:
        return np.dstack([read(values[..., part], xy) for part in range(values.shape[2])])
    return ndimage.map_coordinates(values, [xy[..., 1], xy[..., 0]], np.float32, order=1, mode="nearest")


def median(motion: np.ndarray) -> np.ndarray:
    """The 3 × 3 median of each part of the vectors."""
    return ndimage.median_filter(motion, (3, 3, 1))


def enlarged(values: np.ndarray, like: np.ndarray, factor: float) -> np.ndarray:
    """Values on a grid that is `factor` times as fine, and has the shape of `like`."""
    return read(values, (grid(like) + 0.5) / factor - 0.5)


def round_trip(motion: np.ndarray, back: np.ndarray) -> np.ndarray:
    """(H, W): how far from its start each point ends, after going there and back; infinite if it leaves."""
    there, (height, width) = grid(motion) + motion, back.shape[:2]
    x, y = there[..., 0], there[..., 1]
    inside = (x >= -0.5) & (y >= -0.5) & (x <= width - 0.5) & (y <= height - 0.5)
    return np.where(inside, lengths(motion + read(back, there)), np.inf)


def filled(motion: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Each vector that is not sound replaced by the nearest that is, if there is any."""
    if not sound.any():
        return motion
    return motion[tuple(ndimage.distance_transform_edt(~sound, return_distances=False, return_indices=True))]
