"""Other views of a photograph, as another camera on another day might have taken it."""

import io

import numpy as np
import PIL.Image
from scipy.ndimage import gaussian_filter

_MOST_TILT = 1.7  # of one view; two views differ by up to its square
_LEAST_SCALE = 0.6


def render(grey: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A view of (H, W) intensities from 0 to 1, as uint8, and the 3×3 matrix from it to the photograph."""
    view, matrix = _warp(grey, random)
    return photograph(view, random), matrix


def photograph(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(H, W) or (H, W, 3) float32 values from 0 to 1, in another light and camera, as uint8."""
    return _expose(_relight(view, random), random)


def resize(grey: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """An anti-aliased copy, and the 3×3 matrix from it to the original."""
    x, y = grey.shape[1] / width, grey.shape[0] / height
    resized = PIL.Image.fromarray(grey).resize((width, height), PIL.Image.Resampling.LANCZOS)
    return np.asarray(resized), np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def _warp(grey: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A rotation, then a shrinking that is stronger along x: a tilt about any axis."""
    (height, width), angle = grey.shape, random.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    size = (width, height) if abs(cos) > abs(sin) else (height, width)
    rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    rotation[:2, 2] = (np.array([width, height]) - 1 - rotation[:2, :2] @ np.subtract(size, 1)) / 2
    overhang = (np.abs(rotation[:2, :2]) @ size - (width, height)) / 2
    rim = overhang.clip(0).astype(int) + 3  # and the reach of the cubic
    # Pillow puts the first pixel's centre at (0.5, 0.5).
    shift = rotation[:2, 2] + rim + 0.5 - rotation[:2, :2].sum(1) / 2
    rotated = PIL.Image.fromarray(np.pad(grey, rim[::-1, None], "reflect")).transform(
        size,
        PIL.Image.Transform.AFFINE,
        np.c_[rotation[:2, :2], shift].ravel().tolist(),
        PIL.Image.Resampling.BICUBIC,
    )
    scale, tilt = _LEAST_SCALE ** random.random(), _MOST_TILT ** (random.random() ** 1.5)
    view, shrink = resize(
        np.asarray(rotated), round(size[0] * scale / tilt**0.75), round(size[1] * scale * tilt**0.25)
    )
    return view, rotation @ shrink


def _relight(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another response curve, and light that varies over the picture."""
    field = random.normal(0, 0.35 * random.random(), (random.integers(2, 9),) * 2).astype(np.float32)
    light = np.exp(resize(field, *view.shape[1::-1])[0]).reshape(view.shape[:2] + (1,) * (view.ndim - 2))
    return (view.clip(0) + 0.004) ** np.float32(np.exp(random.normal(0, 0.3))) * light


def _expose(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Blur, clipped highlights, noise and compression."""
    if random.random() < 0.3:
        view = gaussian_filter(view, random.uniform(0.3, 1.3, 2), axes=(0, 1))
    white = np.quantile(view[::4, ::4], 1 - 0.08 * random.random() ** 3) + 1e-6
    noise = random.standard_normal(view.shape, np.float32) * np.float32(0.5 + 6 * random.random() ** 2.5)
    pixels = (view * np.float32(255 / white) + noise + 0.5).clip(0, 255).astype(np.uint8)
    if random.random() < 0.5:
        return pixels
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG", quality=int(random.integers(50, 96)))
    return np.asarray(PIL.Image.open(file))
