"""Where each pixel of one image lies in another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.core.image import ImageLike
from tiepoint.core.memory_limit import check_memory
from tiepoint.core.values import Value
from tiepoint.descriptors.ucn import Ucn
from tiepoint.detectors.blocks.score_maps import shrunk
from tiepoint.formats.access import PathLike
from tiepoint.formats.image.opening import as_image
from tiepoint.imaging.intensity import intensity
from tiepoint.networks.runtime.tiling import dense_maps
from tiepoint.tasks.flow.cells import cleaned, search_everywhere, search_nearby
from tiepoint.tasks.flow.displacements import enlarged, filled, grid, read, round_trip
from tiepoint.tasks.flow.pixels import correlation, polished, sharpened, standardised

MOST_PIXELS, LONGEST_SIDE = 25_000_000, 16_384
_BYTES_A_PIXEL = 60  # of each image, at the peak
_SEARCHED_PIXELS = 200_000  # of the level at which every cell is compared with every other
_AGREEMENT = 1.0  # pixels
_LEAST_CORRELATION = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Value):
    """The motion of every pixel of image a.

    Attributes:
        vectors: (H, W, 2) float32; the pixel (x, y) lies at `(x, y) + vectors[y, x]` in image b.
        valid: (H, W) bool; where the motion from b leads back to within a pixel and the images look alike.
            Elsewhere the pixel is hidden, blank, leaves b or holds no data, and has the nearest valid vector.
        confidence: (H, W) float32 from 0 to 1; how well the two neighbourhoods correlate, and 0 if not valid.
    """

    vectors: np.ndarray
    valid: np.ndarray
    confidence: np.ndarray

    def __repr__(self) -> str:
        return "Flow({1} × {0}, {2:.0%} valid)".format(*self.valid.shape, self.valid.mean())


def flow(a: ImageLike, b: ImageLike, *, weights: PathLike = "ucn") -> Flow:
    """Dense correspondences from a to b, of any length, for views of about one scale and the same way up.

    Args:
        a, b: paths, arrays or `Image`s, of any two sizes up to 25 megapixels.
        weights: those of a UCN network, as a file or a name.

    Returns:
        Each pixel's motion, with where it is valid.

    Example: `vectors = tp.flow("a.jpg", "b.jpg").vectors`
    """
    network, images = Ucn(weights=weights).model.network, [as_image(a), as_image(b)]
    for image in images:
        width, height = image.size
        if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
            raise TiepointError(
                f"an image is {width} × {height}, over flow's limit of {MOST_PIXELS:,} pixels "
                f"and {LONGEST_SIDE:,} on a side"
            )
    check_memory(_BYTES_A_PIXEL * sum(math.prod(image.size) for image in images), "this flow")
    greys, known = zip(*map(intensity, images), strict=True)
    details = [standardised(grey) for grey in greys]

    def at_pixels(side: int) -> np.ndarray:
        own, other = details[side], details[1 - side]
        motion = network.cell * enlarged(cells[side], own, network.cell)
        return polished(own, other, sharpened(own, other, motion))

    cells = _cell_motions(network, greys)
    vectors, back = threads.run(at_pixels, (0, 1))
    there = grid(vectors) + vectors
    confidence = correlation(details[0], read(details[1], there))
    valid = (round_trip(vectors, back) < _AGREEMENT) & (confidence > _LEAST_CORRELATION)
    if known[0] is not None:
        valid &= known[0]
    if known[1] is not None:
        valid &= read(known[1].astype(np.float32), there) > 0.5
    return Flow(filled(vectors, valid), valid, confidence * valid)


def _cell_motions(network: Any, greys: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The motion of each image's cells to the other's, from the coarsest level to the finest."""

    def features(level: int, grey: np.ndarray) -> np.ndarray:
        whole = np.pad(grey, [(0, -length % 2**level) for length in grey.shape], "edge")
        return dense_maps(network, shrunk(whole, 2**level)[0], reach=network.reach, stride=network.stride)[0]

    coarsest = max(math.ceil(math.log(max(grey.size for grey in greys) / _SEARCHED_PIXELS, 4)), 0)
    motions: list[np.ndarray] = []
    for level in range(coarsest, -1, -1):
        maps = threads.run(partial(features, level), greys)
        if motions:
            motions = [2 * enlarged(motion, cells, 2) for motion, cells in zip(motions, maps, strict=True)]
        else:
            motions = _both_cleaned(*search_everywhere(*maps))
        motions = _both_cleaned(*map(search_nearby, maps, maps[::-1], motions))
    return motions


def _both_cleaned(forward: np.ndarray, back: np.ndarray) -> list[np.ndarray]:
    return [cleaned(forward, back), cleaned(back, forward)]
