"""Synthetic shapes, whose corners are known exactly: the first lessons of a corner detector."""

from collections.abc import Callable
from itertools import product

import numpy as np
import PIL.Image
import PIL.ImageDraw

from tiepoint.training.render import photograph, resize

PLOT = 40  # pixels on the side of the square that one shape has to itself, so that none hides another
_FINE = 4  # drawing is not anti-aliased, so it is done at this many times the size
_LEAST_CONTRAST = 0.12

# Polygons to fill, each in its own tone, and their corners; all within the unit circle.
Shape = tuple[list[np.ndarray], np.ndarray]


def shapes(plots: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A picture of `plots` × `plots` shapes, as float32 from 0 to 1, and its (M, 2) corners."""
    ground = random.random()
    canvas = PIL.Image.new("L", (plots * PLOT * _FINE,) * 2, round(255 * ground))
    pen, corners = PIL.ImageDraw.Draw(canvas), []
    for place in product(range(plots), repeat=2):
        polygons, points = _KINDS[random.integers(len(_KINDS))](random)
        size = random.uniform(0.6, 1) * PLOT / 2
        centre = (np.add(place, 0.5) * PLOT) + random.uniform(-1, 1, 2) * (PLOT / 2 - size)
        directions = _spokes(random.uniform(0, 2 * np.pi) + np.array([0, np.pi / 2]))
        axes = directions * [[size], [size * random.uniform(0.6, 1)]]
        for polygon in polygons:
            tone = (ground + random.uniform(_LEAST_CONTRAST, 1 - _LEAST_CONTRAST)) % 1
            pen.polygon(((polygon @ axes + centre) * _FINE).ravel().tolist(), round(255 * tone))
        corners.append(points @ axes + centre - 0.5)
    clouds = random.normal(0, 0.08 * random.random(), (random.integers(3, 20),) * 2).astype(np.float32)
    picture = (
        np.asarray(canvas.reduce(_FINE), np.float32) / 255 + resize(clouds, plots * PLOT, plots * PLOT)[0]
    )
    return photograph(picture, random) / np.float32(255), np.concatenate(corners)


def _spokes(angles: np.ndarray) -> np.ndarray:
    return np.c_[np.cos(angles), np.sin(angles)]


def _around(count: int, random: np.random.Generator) -> np.ndarray:
    """Points in order around the centre, none in nearly the same direction."""
    angles = (np.arange(count) + random.uniform(-0.25, 0.25, count)) * 2 * np.pi / count
    return _spokes(angles) * random.uniform(0.7, 1, (count, 1))


def _polygon(random: np.random.Generator) -> Shape:
    points = _around(int(random.integers(3, 6)), random)
    return [points], points


def _cube(random: np.random.Generator) -> Shape:
    edges = 0.75 * _around(3, random)
    faces = [np.array([(0, 0), a, a + b, b]) for a, b in zip(edges, np.roll(edges, 1, 0), strict=True)]
    return faces, np.unique(np.concatenate(faces), axis=0)


def _star(random: np.random.Generator) -> Shape:
    """Lines from one point; a single one is just a line."""
    ends = _around(5, random)[: random.integers(1, 6)]
    sides = ends[:, ::-1] * [1, -1] * random.uniform(0.02, 0.09)
    lines = [np.array([side, end + side, end - side, -side]) for end, side in zip(ends, sides, strict=True)]
    return lines, np.vstack([ends, [0, 0]])


def _board(random: np.random.Generator) -> Shape:
    """A chequerboard, or stripes."""
    columns, rows = random.integers(1, 4, 2)
    nodes = np.dstack(np.meshgrid(np.linspace(-0.7, 0.7, columns + 1), np.linspace(-0.7, 0.7, rows + 1)))
    squares = [
        nodes[[y, y, y + 1, y + 1], [x, x + 1, x + 1, x]] for y, x in product(range(rows), range(columns))
    ]
    return squares, nodes.reshape(-1, 2)


def _ellipse(random: np.random.Generator) -> Shape:
    """An outline with no corner."""
    return [_spokes(np.linspace(0, 2 * np.pi, 48))], np.empty((0, 2))


def _dots(random: np.random.Generator) -> Shape:
    """Discs too small to have an outline."""
    centres = 0.8 * _around(int(random.integers(2, 6)), random)
    ring = _spokes(np.linspace(0, 2 * np.pi, 12))
    return [centre + ring * random.uniform(0.08, 0.2) for centre in centres], centres


_KINDS: list[Callable[[np.random.Generator], Shape]] = [_polygon, _cube, _star, _board, _ellipse, _dots]
