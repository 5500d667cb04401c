"""Pooling regions, as (regions, n, n) weights. Lengths are shares of the patch's half-width."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

_FAINT = 0.03  # of a Gaussian's peak: where it is cut off


def places(n: int) -> np.ndarray:
    """(n, n) complex: each sample as u + iv, within ±1."""
    line = (2 * np.arange(n) + 1) / n - 1
    return line + 1j * line[:, None]


def grid_centres(count: int, spacing: float) -> np.ndarray:
    """`count` × `count` complex points, row by row."""
    return places(count).ravel() * (count * spacing / 2)


def ring_centres(radii: ArrayLike, counts: Sequence[int], *, staggered: bool = False) -> np.ndarray:
    """The centre, then each ring's complex points. If `staggered`, every second ring is half a step on."""
    rings = [
        radius * np.exp(2j * np.pi * (np.arange(count) + staggered * (ring % 2) / 2) / count)
        for ring, (radius, count) in enumerate(zip(np.asarray(radii), counts, strict=True))
    ]
    return np.concatenate([[0], *rings])


def bilinear_cells(n: int, count: int, spacing: float) -> np.ndarray:
    """A square grid of cells that share each sample by its distance from their centres."""
    apart = (places(n) - grid_centres(count, spacing)[:, None, None]) / spacing
    return np.maximum(1 - abs(apart.real), 0) * np.maximum(1 - abs(apart.imag), 0)


def polar_cells(n: int, first: float, second: float, edge: float) -> np.ndarray:
    """A whole centre and two rings of eight sectors, which peak at the radii `first` and `second`.

    Each sample is shared by its radius and its angle, and the outer ring fades out at `edge`.
    """
    at = places(n)
    centre, *rings = (np.interp(abs(at), [0, first, second, edge], peak) for peak in np.eye(4)[:3])
    angles = np.angle(at * np.exp(-2j * np.pi * np.arange(8) / 8)[:, None, None])
    sectors = np.maximum(1 - abs(angles) * 4 / np.pi, 0)
    return np.concatenate([centre[None], *(ring * sectors for ring in rings)])


def gaussians(n: int, centres: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """A Gaussian at each complex centre, scaled to sum to 1 within the patch."""
    exponents = (abs(places(n) - centres[:, None, None]) / sigmas[:, None, None]) ** 2 / 2
    bells = np.maximum(np.exp(exponents.min((1, 2), keepdims=True) - exponents) - _FAINT, 0)
    return bells / bells.sum((1, 2), keepdims=True)
