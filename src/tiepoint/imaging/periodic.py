"""Periodic patterns that two images share at the same pixels: a fibre bundle, a screen, a sensor's stripes.

They are peaks in both spectra, with one phase. A notch around each also takes the side bands, by which a
pattern that multiplies the scene would still draw every match to a multiple of its period.
"""

import numpy as np

_SIDE = 256  # of the central part whose spectrum is read
_CELL = 16  # frequencies each way, over which a spectrum's level is taken
_LOWEST = 5  # cycles in that part; slower waves are the scene's
_PEAK, _IN_PHASE = 8.0, 0.97  # times the level, and a cosine
_NOTABLE = 0.03  # of the gradients' energy
BLOCK, _BLOCKY = 8, 4.0  # pixels of JPEG and of video codecs, and times the usual energy of a step
_NOTCH = 0.3  # its radius, as a share of the lowest peak's frequency


def shared_frequencies(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(K, 2) cycles a pixel along y and x, of a notable pattern in two grey images of one size; or none."""
    side = min(_SIDE, *a.shape) // (2 * _CELL) * 2 * _CELL
    if not side:
        return np.empty((0, 2))
    window, (top, left) = np.hanning(side).astype(np.float32), (np.array(a.shape) - side) // 2
    parts = np.array([grey[top : top + side, left : left + side] for grey in (a, b)])
    spectra = np.fft.rfft2((parts - parts.mean((1, 2), keepdims=True)) * np.outer(window, window))[..., :-1]
    fy, fx = np.fft.fftfreq(side).astype(np.float32)[:, None], np.arange(side // 2, dtype=np.float32) / side
    squares = fy**2 + fx**2
    powers = (spectra.real**2 + spectra.imag**2) * squares + np.float32(1e-12)  # nearly flat for a scene
    cells = np.log(powers).reshape(2, -1, _CELL, side // 2 // _CELL, _CELL).mean((2, 4))
    levels = np.exp(cells).repeat(_CELL, 1).repeat(_CELL, 2)
    peaks = (powers > _PEAK**2 * levels).all(0) & (squares > (_LOWEST / side) ** 2)
    peaks[peaks] = np.cos(np.angle(spectra[0][peaks] * spectra[1][peaks].conj())) > _IN_PHASE
    y, x = np.nonzero(peaks & (powers[:, peaks].sum(1) > _NOTABLE * powers.sum((1, 2))).all())
    return np.c_[fy[y, 0], fx[x]]


def is_blocky(grey: np.ndarray) -> bool:
    """Whether the edges of a codec's blocks outweigh the detail. They draw a match to multiples of 8 px."""
    part = grey[tuple(slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in grey.shape)]
    if min(part.shape) <= 4 * BLOCK:
        return False
    steps = (np.square(np.diff(part, axis=axis)).mean(1 - axis) for axis in (0, 1))
    phases = (np.median(x[: len(x) // BLOCK * BLOCK].reshape(-1, BLOCK), axis=0) for x in steps)
    return all(energy.max() > _BLOCKY * np.median(energy) + 1e-9 for energy in phases)


def without_frequencies(grey: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """A copy in which those frequencies, and the ones around them, are stopped."""
    from scipy import fft, ndimage

    free = np.ones((_SIDE, _SIDE), bool)
    for sign in 1, -1:
        free[tuple((np.rint(sign * frequencies.T * _SIDE).astype(int) + _SIDE // 2) % _SIDE)] = False
    radius = max(_NOTCH * _SIDE * np.hypot(*frequencies.T).min(), 1.5)
    gains = (2 * ndimage.distance_transform_edt(free) / radius - 1).clip(0, 1).astype(np.float32)
    gains[_SIDE // 2, _SIDE // 2] = 1
    axes = fft.fftfreq(grey.shape[0]), fft.rfftfreq(grey.shape[1])
    cells = np.ix_(*((np.rint(axis * _SIDE).astype(int) + _SIDE // 2) % _SIDE for axis in axes))
    return fft.irfft2(fft.rfft2(grey) * gains[cells], grey.shape)
