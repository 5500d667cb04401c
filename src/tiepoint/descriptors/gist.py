"""GIST (Oliva and Torralba, "Modeling the shape of the scene", IJCV 2001): one vector for a whole picture.

The picture is squeezed to 256 × 256, and its logarithm is freed of slow changes of light and contrast. The
magnitudes of Gabor responses, at four scales and in eight directions, are then averaged on a 4 × 4 grid. Each
filter passes only a small window of the spectrum, so only that window is transformed back: magnitudes do not
depend on where it lay.
"""

import functools

import numpy as np
import PIL.Image

from tiepoint.core.image import ImageLike
from tiepoint.formats.image.opening import as_image
from tiepoint.imaging.intensity import intensity

SIDE, MARGIN, CELLS, DIRECTIONS = 256, 32, 4, 8
PADDED = SIDE + 2 * MARGIN  # the mirrored margin keeps opposite edges apart
FREQUENCIES = 0.25 / 2.0 ** np.arange(4)  # in cycles a pixel
_WINDOWS = 160, 120, 80, 40  # the samples of each scale's responses; a tenth is margin, a fifth is a cell
RADIAL, ACROSS = 0.28, 0.2  # a filter's σ in the spectrum, as shares of its frequency
_SLOW = 4 / SIDE  # the frequency at which half of the light's change is removed
_LEAST_CONTRAST = 0.2


def gist(image: ImageLike) -> np.ndarray:
    """The GIST descriptor of a whole image.

    Direction k answers to waves that run at kπ/8 from +x towards +y. It bears no rotation or crop.

    Args:
        image: a path, an array or an `Image`.

    Returns:
        (512,) float32 to compare by L2 distance: 4 scales from the finest, 8 directions, and 4 × 4 cells.

    Example:
        distance = np.linalg.norm(tp.gist("a.jpg") - tp.gist("b.jpg"))
    """
    from scipy import fft

    spectrum, cells = fft.fft2(prefiltered(intensity(as_image(image))[0])).ravel(), []
    for places, gains in _bank():
        size = places.shape[-1]
        inner = slice(size // 10, -size // 10)
        responses = abs(fft.ifft2(spectrum.take(places) * gains, overwrite_x=True)[:, inner, inner])
        cells.append(responses.reshape(DIRECTIONS, CELLS, size // 5, CELLS, size // 5).mean(2).mean(3))
    return np.ravel(cells)


def prefiltered(grey: np.ndarray) -> np.ndarray:
    """(320, 320) float32: what the filters see of an intensity image."""
    from scipy import fft

    small = PIL.Image.fromarray(grey).resize((SIDE, SIDE), PIL.Image.Resampling.BILINEAR)
    logs = np.pad(np.log1p(255 * np.asarray(small).clip(0, 1)), MARGIN, "symmetric")
    squares = fft.fftfreq(PADDED)[:, None] ** 2 + fft.rfftfreq(PADDED) ** 2
    slow = np.exp2(-squares / _SLOW**2, dtype=np.float32)
    detail = fft.irfft2(fft.rfft2(logs) * (1 - slow))
    return detail / (_LEAST_CONTRAST + np.sqrt(abs(fft.irfft2(fft.rfft2(detail**2) * slow))))


@functools.cache
def _bank() -> list[tuple[np.ndarray, np.ndarray]]:
    """The Gabor filters of each scale, as (8, n, n) windows of the spectrum and their complex gains."""
    bank, axes = [], np.exp(1j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS)[:, None, None]
    for frequency, size in zip(FREQUENCIES, _WINDOWS, strict=True):
        v, u = np.indices((size, size)) - size // 2
        bins = np.round(axes * frequency * PADDED) + u + 1j * v
        apart = bins / (axes * frequency * PADDED) - 1
        gains = np.exp(-((apart.real / RADIAL) ** 2 + (apart.imag / ACROSS) ** 2) / 2) * (size / PADDED) ** 2
        # Each coarse sample is moved to the middle of the pixels that it stands for.
        centred = np.exp(1j * np.pi * (u + v) * (1 / size - 1 / PADDED))
        places = bins.imag.astype(np.intp) % PADDED * PADDED + bins.real.astype(np.intp) % PADDED
        bank.append((places, (gains * centred).astype(np.complex64)))
    return bank
