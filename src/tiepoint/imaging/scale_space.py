"""The Gaussian scale space, computed tile by tile.

A detector sees each tile while its levels are still in the processor's cache. Only the levels that the
patch sampler reads outlive the tile. Tiles overlap by the blur's reach, so the joins leave no trace.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import round_up, scratch
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES
from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.core.memory_limit import check_memory
from tiepoint.imaging.blur import ROWS_AT_ONCE, blur_rows
from tiepoint.imaging.intensity import intensity, is_plain_bytes
from tiepoint.imaging.octaves import Octave, octaves
from tiepoint.imaging.pyramid import Pyramid, pack_row

Result = TypeVar("Result")

MAX_PIXELS = 400_000_000  # the sampler addresses the pyramid with 32 bits
_BYTES_A_PIXEL = 16  # of the grey image and its pyramid
MARGIN = 1  # every level of a tile is valid at least this far outside it
_TILE_WIDTH, _TILE_HEIGHT = 512, 192


@dataclass(frozen=True)
class OctaveTile:
    """All levels of one rectangle of an octave.

    Attributes:
        x, y, width, height: the rectangle, in the octave's pixels.
        levels: (count, rows, stride) float32 scratch, which a detector may overwrite.
        inset: the rectangle starts at this row and column of a level; a multiple of the vector length.
    """

    octave: Octave
    x: int
    y: int
    width: int
    height: int
    levels: np.ndarray
    inset: int


class PreparedImage:
    """An image made ready for detectors and descriptors.

    Attributes:
        image: the source, for methods that read colour.
        valid: which pixels hold data, or `None` if all do.
        size, orientation: those of the image.
        step: how many of the caller's pixels one of these spans: 1, except in a huge image's reduced copies.
            A detector whose options limit the size of its keypoints allows for it.
    """

    def __init__(self, image: Image, pyramid: Pyramid | None = None) -> None:
        self.image, self.size, self.orientation = image, image.size, image.orientation
        check_size(*self.size)
        self._grey: np.ndarray | None = None
        self.valid: np.ndarray | None = None
        if not is_plain_bytes(image):
            self._grey, self.valid = intensity(image)
        self._pyramid, self.step = pyramid, 1
        self._derived: dict[Hashable, Any] = {}

    def derived(self, make: Callable[..., Result], *args: Hashable) -> Result:
        """`make(self, *args)`, computed once: what a method's detector and descriptor share."""
        if (key := (make, args)) not in self._derived:
            self._derived[key] = make(self, *args)
        return self._derived[key]

    @property
    def grey(self) -> np.ndarray:
        """(H, W) float32 intensity. An 8-bit image makes it when first asked, since FAST does without."""
        if self._grey is None:
            self._grey = intensity(self.image)[0]
        return self._grey

    @property
    def pyramid(self) -> Pyramid:
        """The levels that patches are cut from. Free after a sweep."""
        if self._pyramid is None:
            self._sweep(lambda tile: None, MARGIN, whole=False)
        assert self._pyramid is not None
        return self._pyramid

    def sweep(self, visit: Callable[[OctaveTile], Result], margin: int = MARGIN) -> list[Result]:
        """Computes every tile, on all threads, and returns what `visit` makes of each, in a fixed order.

        Every level of a tile is valid `margin` pixels outside it.
        """
        return self._sweep(visit, margin, whole=True)

    def _sweep(self, visit: Callable[[OctaveTile], Result], margin: int, *, whole: bool) -> list[Result]:
        """Unless `whole`, an octave may stop at its seed: only detectors read the widest blurs."""
        plan = octaves(*self.size)
        pyramid, source, results = Pyramid(plan), self.grey, []
        for octave in plan:
            seed = np.empty(((octave.height + 1) // 2, (octave.width + 1) // 2), np.float32)
            kept = pyramid.words, pyramid.places(octave)
            needed = octave.count if whole or octave is plan[-1] else octave.seed + 1
            fill = partial(self._fill, margin, needed)
            work = partial(_visit_tile, visit, fill, octave, source, seed, *kept)
            results += threads.run(work, tile_boxes(octave.width, octave.height))
            source = seed
        self._pyramid = pyramid
        return results

    def _fill(
        self, margin: int, needed: int, octave: Octave, source: np.ndarray, box: tuple[int, int, int, int]
    ) -> tuple[np.ndarray, int]:
        """A tile's source and its `needed` levels, as from `blur_tile`. Other scale spaces replace this."""
        taps, radii = octave.taps
        return blur_tile(source, box, taps[:needed], radii[:needed], margin)


def check_size(width: int, height: int) -> None:
    """Refuses an image whose pyramid could not be addressed or held."""
    if max(width, LANES) * height > MAX_PIXELS:
        raise TiepointError(f"the image is {width} × {height}, over the limit of {MAX_PIXELS:,} pixels")
    check_memory(_BYTES_A_PIXEL * width * height, f"an image of {width:,} × {height:,} pixels")


def tile_boxes(width: int, height: int) -> list[tuple[int, int, int, int]]:
    """The x, y, width and height of the tiles that cover a rectangle."""
    rows, columns = _cuts(height, _TILE_HEIGHT), _cuts(width, _TILE_WIDTH)
    return [(x, y, x1 - x, y1 - y) for y, y1 in rows for x, x1 in columns]


def blur_tile(
    source: np.ndarray,
    box: tuple[int, int, int, int],
    taps: np.ndarray,
    radii: np.ndarray,
    margin: int,
    spare: int = 0,
) -> tuple[np.ndarray, int]:
    """Scratch planes that hold a box of `source`, then each successive blur of it; and their inset.

    All are valid `margin` pixels outside the box. Beyond the source's edge lies its mirror image.
    After them come `spare` more planes.
    """
    reach = inset = margin
    for radius in radii.tolist()[::-1]:
        inset = max(inset, reach + round_up(radius, LANES))  # a blur reads whole vectors
        reach += radius
    inset = round_up(max(inset, reach + LANES // 2), LANES)
    # An odd count of vectors spreads rows over the cache.
    stride = (2 * inset + round_up(box[2], LANES)) | LANES
    planes = scratch(
        "levels", (len(radii) + 1 + spare, 2 * inset + box[3] + ROWS_AT_ONCE, stride), np.float32
    )
    _blur_tile(source, box, reach, inset, taps, radii, planes, scratch("lines", (5, stride), np.float32))
    return planes, inset


def _cuts(length: int, longest: int) -> list[tuple[int, int]]:
    """Nearly equal pieces that start on whole vectors, also at half the size."""
    pieces = -(-length // longest)
    return threads.spans(length, round_up(-(-length // pieces), 32))


def _visit_tile(
    visit: Callable[[OctaveTile], Result],
    fill: Callable[..., tuple[np.ndarray, int]],
    octave: Octave,
    source: np.ndarray,
    seed: np.ndarray,
    words: np.ndarray,
    places: np.ndarray,
    box: tuple[int, int, int, int],
) -> Result:
    planes, inset = fill(octave, source, box)
    _keep_tile(planes, box, inset, places, words, octave.seed, seed)
    return visit(OctaveTile(octave, *box, planes[1:], inset))


@kernel(inline=True)
def _mirror(index: int, length: int) -> int:
    period = max(2 * length - 2, 1)
    index = abs(index)
    if index >= period:
        index %= period
    return index if index < length else period - index


@kernel
def _blur_tile(
    source: np.ndarray,
    box: tuple[int, int, int, int],
    reach: int,
    inset: int,
    taps: np.ndarray,
    radii: np.ndarray,
    planes: np.ndarray,
    lines: np.ndarray,
) -> None:
    """Copies the tile and its surround to the first plane, then blurs each plane into the next."""
    (left, top, width, height), (rows, columns), stride = box, source.shape, planes.shape[2]
    for y in range(-reach, height + reach):
        row, line = _mirror(top + y, rows), planes[0, inset + y]
        x = -reach
        while x < width + reach:
            if 0 <= left + x <= columns - LANES:
                store(line, inset + x, load(source, row * columns + left + x))
                x += LANES
            else:
                line[inset + x] = source[row, _mirror(left + x, columns)]
                x += 1
    plane = planes.shape[1] * stride
    for level in range(len(radii)):
        reach -= radii[level]
        start, stop = inset - reach, inset + width + reach
        for y in range(inset - reach, inset + height + reach, ROWS_AT_ONCE):
            at = level * plane + y * stride
            blur_rows(planes, at, at + plane, stride, start, stop, taps[level], radii[level], lines)


@kernel
def _keep_tile(
    planes: np.ndarray,
    box: tuple[int, int, int, int],
    inset: int,
    places: np.ndarray,
    words: np.ndarray,
    seed_level: int,
    seed: np.ndarray,
) -> None:
    """Hands the tile's share to the pyramid and to the next octave."""
    (left, top, width, height), (_, rows, stride) = box, planes.shape
    for k in range(len(places)):
        level, skip, offset, pitch = places[k, 0], places[k, 1], places[k, 2], places[k, 3]
        for y in range(0, height, skip):
            row = ((level + 1) * rows + inset + y) * stride + inset
            pack_row(
                planes, row, stride, width, skip, words, offset + (top + y) // skip * pitch + left // skip
            )
    for y in range(0, height, 2):
        row, line = ((seed_level + 1) * rows + inset + y) * stride + inset, seed[(top + y) // 2, left // 2 :]
        for x in range((width + 1) // 2):
            line[x] = item(planes, row + 2 * x)
