"""The picture of a search: the query, then each hit with the object outlined."""

import contextlib
from collections.abc import Sequence

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.image.opening import as_image, read_image
from tiepoint.formats.image.source import ImageSource
from tiepoint.report import marks
from tiepoint.report.canvas import Canvas, Panel
from tiepoint.report.preview import PLAIN
from tiepoint.report.words import counted
from tiepoint.tasks.collection.search.query import Hit

_WIDTH, _HEIGHT, _GAP = 480, 360, 8  # of a tile
_ACROSS = 4


def draw_hits(query: ImageLike, hits: Sequence[Hit]) -> np.ndarray:
    """A contact sheet of a search. A photograph that is no longer in place shows as grey.

    Args:
        query, hits: what `search` was given, and what it found.

    Returns:
        (H, W, 3) uint8 RGB.

    Example: `tp.save(tp.draw_hits("logo.png", hits), "hits.png")`
    """
    image = as_image(query)
    tiles = [_tile(image, "Query" if hits else "Query: no picture shows it")]
    for place, hit in enumerate(hits, 1):
        words = f"{place}. {hit.name}, {counted(len(hit.geometry.points_a), 'tie point')}"
        tiles.append(_tile(_photo(hit), words.encode(errors="replace").decode(), hit))
    across, height = min(len(tiles), _ACROSS), max(map(len, tiles))
    sheet = np.full((-(-len(tiles) // across), height, across, _WIDTH + _GAP, 3), 255, np.uint8)
    for place, tile in enumerate(tiles):
        sheet[place // across, : len(tile), place % across, :_WIDTH] = tile
    return sheet.reshape(-1, across * (_WIDTH + _GAP), 3)[:, :-_GAP]


def _photo(hit: Hit) -> Image:
    with contextlib.suppress(TiepointError):
        if (image := read_image(hit.path)).size == hit.size:
            return image
    return Image(np.broadcast_to(np.uint8(PLAIN), hit.size[::-1]))


def _tile(image: Image, words: str, hit: Hit | None = None) -> np.ndarray:
    panel = Panel.scaled(image.size, min(_WIDTH / image.size[0], _HEIGHT / image.size[1]))
    canvas = Canvas([panel], _WIDTH)
    canvas.show(panel, ImageSource.of(image), 0.9)
    if hit is not None:
        yellow, cyan = marks.ramp(np.array([0, 0.67]))
        canvas.stroke(marks.dots(panel.place(hit.geometry.points_b)), cyan, 2, 0.7)
        canvas.outlined(panel.place(np.vstack([hit.outline, hit.outline[:1]]))[None], yellow, 3, 1)
    canvas.caption([(False, words)], 15)
    return canvas.pixels
