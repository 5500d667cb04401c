"""The correlation of a whole overlap at every shift, by FFT."""

import numpy as np

from tiepoint.matching.areas.channels import dense_channels

_LEAST_OVERLAP = 0.15  # of the smaller image; under it, a few blocks at the corners would win by chance


def shift_surface(a: np.ndarray, b: np.ndarray, padding: float, *, faint: bool) -> np.ndarray:
    """The evidence for each shift from one grey image to another, in which NaN is no data.

    Faint images are compared by their signed edges, and others by the unsigned.
    Index (y, x) stands for that shift, and negative ones count from the end. The sum of products is divided
    by the root of the overlap, so that chance is alike at every shift.
    """
    from scipy import fft

    shape = [fft.next_fast_len(int(padding * length)) for length in np.maximum(a.shape, b.shape)]
    spectra = []
    for grey in a, b:
        (x, y), known = dense_channels(grey)[2 * faint :][:2], ~np.isnan(grey)
        values = x + 1j * y
        spectra.append(fft.fft2(values - known * (values.sum() / np.float32(known.sum() + 1)), shape))
    surface = fft.ifft2(spectra[0].conj() * spectra[1], overwrite_x=True).real
    down, across = (_overlaps(*lengths) for lengths in zip(a.shape, b.shape, shape, strict=True))
    return surface / np.sqrt(np.maximum(np.outer(down, across), _LEAST_OVERLAP * min(a.size, b.size)))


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
