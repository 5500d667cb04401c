"""The correlation of a whole overlap at every shift, by FFT."""

import numpy as np

from tiepoint.matching.areas.channels import dense_channels

_LEAST_OVERLAP = 0.04  # of the smaller image


def shift_surface(a: np.ndarray, b: np.ndarray, padding: float, *, signed: bool) -> np.ndarray:
    """The evidence for each shift from one grey image to another, in which NaN is no data.

    Index (y, x) stands for that shift, and negative ones count from the end. The sum of products is divided
    by the root of the overlap, so that chance is alike at every shift.
    """
    from scipy import fft

    shape = [fft.next_fast_len(int(padding * length)) for length in np.maximum(a.shape, b.shape)]
    spectra = []
    for grey in a, b:
        channels, known = dense_channels(grey)[: 2 + 2 * signed], ~np.isnan(grey)
        planes = channels[::2] + 1j * channels[1::2]
        planes -= known * (planes.sum((1, 2), keepdims=True) / np.float32(known.sum() + 1))
        spectra.append(fft.fft2(planes, shape))
    surfaces = fft.ifft2(spectra[0].conj() * spectra[1], overwrite_x=True).real
    down, across = (_overlaps(*lengths) for lengths in zip(a.shape, b.shape, shape, strict=True))
    surfaces /= np.sqrt(np.maximum(np.outer(down, across), _LEAST_OVERLAP * min(a.size, b.size)))
    surfaces /= surfaces.std((1, 2), keepdims=True) + 1e-9
    return surfaces[0] + abs(surfaces[1]) if signed else surfaces[0]


def take_peak(surface: np.ndarray, radius: int, at: np.ndarray | None = None) -> np.ndarray:
    """The (x, y) shift of a surface's highest place, or `at`. The surface is cleared around it."""
    shape = np.array(surface.shape)
    place = np.array(np.unravel_index(surface.argmax(), surface.shape)) if at is None else at[::-1]
    rows, columns = (place[:, None] + np.arange(-radius, radius + 1)) % shape[:, None]
    surface[np.ix_(rows, columns)] = -np.inf
    return ((place + shape // 2) % shape - shape // 2)[::-1]


def _overlaps(first: int, second: int, period: int) -> np.ndarray:
    """For each shift, the length that two segments share on a circle."""
    shifts = np.arange(period) - np.array([[0], [period]])
    return (np.minimum(first + shifts, second) - shifts.clip(0)).clip(0).sum(0).astype(np.float32)
