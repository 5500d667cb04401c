"""A white sheet that takes photographs, anti-aliased strokes and a caption."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike
from PIL import ImageDraw, ImageFont

from tiepoint.compute.kernel import kernel
from tiepoint.core.image import Image
from tiepoint.formats.rasters import Raster
from tiepoint.report.backdrop import PLAIN
from tiepoint.report.preview import Preview

INK = (24, 24, 28)


@dataclass(frozen=True)
class Panel:
    """Where an image of `size` lies on the sheet, and how large it is `shown`."""

    size: tuple[int, int]
    shown: tuple[int, int]
    left: int = 0

    @classmethod
    def scaled(cls, size: tuple[int, int], zoom: float, left: int = 0) -> "Panel":
        """The image magnified by `zoom`."""
        return cls(size, (max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)), left)

    @property
    def zoom(self) -> np.ndarray:
        """The magnification along x and y."""
        return np.divide(self.shown, self.size)

    def place(self, xy: np.ndarray) -> np.ndarray:
        """Image pixels as sheet pixels."""
        return (xy + 0.5) * self.zoom - 0.5 + (self.left, 0)


class Canvas:
    """The panels side by side, with a caption under them."""

    def __init__(self, panels: Sequence[Panel], least_width: int) -> None:
        width = max(panels[-1].left + panels[-1].shown[0], least_width)
        self.pixels = np.full((max(panel.shown[1] for panel in panels), width, 3), 255, np.uint8)

    def show(self, panel: Panel, image: Image | Raster, brightness: float) -> None:
        """Puts an image in its panel, dimmed so that marks stand out. Where it has no data, it is grey."""
        picture = Preview.shown(image, panel.shown).picture
        ground = PIL.Image.new("RGB", panel.shown, (PLAIN,) * 3)
        ground.paste(picture, mask=picture if picture.mode == "RGBA" else None)
        area = self.pixels[: panel.shown[1], panel.left : panel.left + panel.shown[0]]
        area[...] = np.asarray(ground.point(lambda value: round(value * brightness)))

    def stroke(self, paths: np.ndarray, colours: ArrayLike, width: float, opacity: float = 1) -> None:
        """Draws (N, K, 2) polylines with round ends, in one colour or one each."""
        colours = np.array(np.broadcast_to(colours, (len(paths), 3)), np.float64, order="C")
        _stroke(self.pixels, np.array(paths, np.float64, order="C"), colours, width / 2, float(opacity))

    def outlined(self, paths: np.ndarray, colours: ArrayLike, width: float, rim: float) -> None:
        """Strokes with a dark rim, which shows on any background."""
        self.stroke(paths, INK, width + 2 * rim, 0.6)
        self.stroke(paths, colours, width)

    def caption(self, entries: Sequence[tuple[bool, str]], size: int) -> list[tuple[float, float]]:
        """Adds a strip of text. Returns the centre of the room left before each entry that has a symbol."""
        font, (top, width, _) = ImageFont.load_default(size), self.pixels.shape
        margin, leading = size / 2, 1.4 * size
        x, y, words, symbols = margin, 1.1 * size, [], []
        for has_symbol, text in entries:
            indent = 1.2 * size * has_symbol
            for line in textwrap.wrap(text, max(int(1.8 * width / size) - 4, 1)):
                if x > margin and x + indent + font.getlength(line) > width - margin:
                    x, y = margin, y + leading
                words.append(((x + indent, y), line))
                x += indent + font.getlength(line) + 1.5 * size
            if has_symbol:
                symbols.append((words[-1][0][0] - 0.7 * size, top + y))
        strip = PIL.Image.new("RGB", (width, round(y + size)), "white")
        for position, line in words:
            ImageDraw.Draw(strip).text(position, line, INK, font, anchor="lm")
        self.pixels = np.concatenate([self.pixels, np.asarray(strip)])
        return symbols


@kernel
def _stroke(
    pixels: np.ndarray, paths: np.ndarray, colours: np.ndarray, radius: float, opacity: float
) -> None:
    """A pixel's coverage falls off linearly with its distance from a segment."""
    reach, bottom, right = radius + 0.5, pixels.shape[0] - 1.0, pixels.shape[1] - 1.0
    for n in range(len(paths)):
        for k in range(paths.shape[1] - 1):
            x0, y0 = paths[n, k, 0], paths[n, k, 1]
            dx, dy = paths[n, k + 1, 0] - x0, paths[n, k + 1, 1] - y0
            inverse = 1 / max(dx * dx + dy * dy, 1e-12)
            first, last = max(y0 + min(dy, 0.0) - reach, 0.0), min(y0 + max(dy, 0.0) + reach, bottom)
            for y in range(math.ceil(min(first, bottom + 1)), math.floor(max(last, -1.0)) + 1):
                # Only the part of the segment that is within reach of this row counts.
                enters, leaves = 0.0, 1.0
                if abs(dy) > 1e-6:
                    enters = min(max((y - y0 - reach) / dy, 0.0), 1.0)
                    leaves = min(max((y - y0 + reach) / dy, 0.0), 1.0)
                start = min(max(x0 + min(enters * dx, leaves * dx) - reach, 0.0), right + 1)
                stop = max(min(x0 + max(enters * dx, leaves * dx) + reach, right), -1.0)
                for x in range(math.ceil(start), math.floor(stop) + 1):
                    along = min(max(((x - x0) * dx + (y - y0) * dy) * inverse, 0.0), 1.0)
                    u, v = x - x0 - along * dx, y - y0 - along * dy
                    cover = opacity * min(reach - math.sqrt(u * u + v * v), 1.0)
                    if cover > 0:
                        for band in range(3):
                            pixels[y, x, band] += cover * (colours[n, band] - pixels[y, x, band]) + 0.5
