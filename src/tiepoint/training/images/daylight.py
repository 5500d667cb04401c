"""One scene at other hours and in other weather, as a fixed outdoor camera would record it."""

import numpy as np
from scipy.special import expit

from tiepoint.training.render import photograph, resize

_GREY_CAMERAS = 0.3  # of the stacks


def stack(scene: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, 3, H, W) float32 relightings of one (3, H, W) scene, all from 0 to 1."""
    surfaces = scene.transpose(1, 2, 0)
    if not np.ptp(scene, axis=0).any():
        surfaces = _painted(scene[0], random)
    views = np.stack([_lit(surfaces, random).transpose(2, 0, 1) for _ in range(count)])
    return views.mean(1, keepdims=True).repeat(3, 1) if random.random() < _GREY_CAMERAS else views


def _painted(grey: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Colours that follow the tones and drift. Without any, the colour filters would stay random."""
    rates, phases = random.uniform((2, 0), (9, 2 * np.pi), (3, 2)).astype(np.float32).T
    tints = np.sin((grey + 0.15 * _field(grey.shape, random))[..., None] * rates + phases)
    return grey[..., None] * (1 + 0.35 * random.random() * tints)


def _lit(surfaces: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A sun and a sky of their own colours, cast shadows, haze, and then the camera."""
    sun, sky, air = np.exp(random.normal(0, 0.08, (3, 3))).astype(np.float32)
    sunlit = expit(_field(surfaces.shape[:2], random) * random.uniform(2, 25))[..., None]
    view = surfaces * (sky + 1.2 * random.random() ** 2 * sunlit * sun)
    view += 0.5 * random.random() ** 3 * view.mean() * air
    return photograph(view, random) * np.float32((1 - 0.6 * random.random() ** 2) / 255)


def _field(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    return resize(random.standard_normal((random.integers(2, 6),) * 2, np.float32), shape[1], shape[0])[0]
