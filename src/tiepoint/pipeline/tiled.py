"""Features of a huge image at full resolution, one tile at a time.

Tiles overlap by more than a patch's reach, start on the grid of every octave that they serve, and share one
intensity scale, so they find what the whole image would. Keypoints too large for the overlap come from the
image at a quarter of its size, which is treated in the same way.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.errors import check_count, check_range
from tiepoint.core.features import Features
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.memory_limit import check_memory
from tiepoint.detectors.selection import allowed, ranking
from tiepoint.imaging.grey_reader import GreyReader
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.pipeline.method import Detection

TILE = 2560
_OVERLAP = 256
_LARGEST = 10.0  # σ that a tile serves
_SLACK = 0.95  # of that σ: two levels may size a keypoint differently, and neither must lose it
_STEP = 4  # to the next level
_SPARE = 1.25  # times the budget stays in the running, since a refiner may drop keypoints


def extract_tiled(
    greys: GreyReader,
    method: Detection,
    count: int,
    mask: np.ndarray | None,
    spread: float,
    describe: Callable[[PreparedImage, Keypoints], Features] | None = None,
) -> Features:
    """What `extract` gives, in memory that grows with neither the image nor the threads.

    Without `describe`, the descriptors have no columns.
    """
    check_count("max_features", count)
    check_range("spread", spread, 0, 1)
    check_memory(
        4 * math.prod(greys.shape) / _STEP**2, "the overview of {:,} × {:,} pixels".format(*greys.size)
    )
    # Later tiles can only push a candidate down the ranking, so one that is out now needs no descriptor.
    candidates, leaders = Keypoints.from_points([]), np.empty(0, np.intp)
    parts: list[Features] = []
    for space, corner, step, found in _candidates(greys.normalised(), method, mask):
        placed = _placed(found, corner, step)
        order = ranking(Keypoints.join([candidates[leaders], placed]), greys.size, count, spread)
        order = order[: int(_SPARE * count)]
        fresh = order >= len(leaders)
        rows, numbers = order[fresh] - len(leaders), len(candidates) + np.arange(np.count_nonzero(fresh))
        order[~fresh], order[fresh] = leaders[order[~fresh]], numbers
        candidates, leaders = Keypoints.join([candidates, placed[rows]]), order
        found = replace(found[rows], scores=numbers)  # refiners pass scores on, so these say whose a frame is
        for refiner in method.refiners:
            found = refiner.refine(space, found)
        features = (
            describe(space, found) if describe else Features(found, np.empty((len(found), 0), np.uint8))
        )
        parts.append(replace(features, keypoints=_placed(found, corner, step)))

    joined = Features.join(parts)
    owners, places = joined.keypoints.scores.astype(np.intp), np.full(len(candidates), len(candidates))
    places[leaders] = np.arange(len(leaders))
    rows = np.argsort(places[owners], kind="stable")[: min(count, np.isin(owners, leaders).sum())]
    keypoints = replace(joined.keypoints, scores=candidates.scores[owners])
    return replace(joined, keypoints=keypoints, size=greys.size, orientation=greys.orientation)[rows]


def describe_tiled(
    greys: GreyReader, keypoints: Keypoints, describe: Callable[[PreparedImage, Keypoints], Features]
) -> Features:
    """What `describe` gives, from the tiles and levels that `extract_tiled` would use."""
    level, step, waiting = greys.normalised(), 1, np.arange(len(keypoints))
    parts, order = [describe(PreparedImage(Image(np.zeros((1, 1)))), keypoints[:0])], [waiting[:0]]
    while len(waiting):
        served = (keypoints.scales[waiting] <= _LARGEST * step) | (max(level.shape) <= TILE)
        rows, waiting = waiting[served], waiting[~served]
        at = (keypoints.xy[rows] / step + 0.5).clip(0, np.subtract(level.size, 1))
        tiles = at.astype(int) // TILE * TILE
        for tile in np.unique(tiles, axis=0):
            space, corner = _tile(level, step, *tile)
            order.append(rows[(tiles == tile).all(1)])
            own = keypoints[order[-1]]
            parts.append(describe(space, Keypoints(own.xy / step - corner, own.frames / step, own.scores)))
        if len(waiting):
            level, step = level.decimated(_STEP), step * _STEP
    descriptors = np.concatenate([part.descriptors for part in parts])[np.argsort(np.concatenate(order))]
    return replace(
        parts[0], keypoints=keypoints, descriptors=descriptors, size=greys.size, orientation=greys.orientation
    )


def _candidates(
    greys: GreyReader, method: Detection, mask: np.ndarray | None
) -> Iterator[tuple[PreparedImage, np.ndarray, int, Keypoints]]:
    """For each tile of each level: its scale space, corner and step, and its own usable keypoints."""
    step, finer = 1, None
    # A region is described only on the level that found it, and `describe_tiled` tells that by its size.
    slack = 1.0 if method.detector.finds_regions else _SLACK
    while True:
        last, large, larger = max(greys.shape) <= TILE, [], False
        for space, corner, found in _tiles(greys, step, method):
            placed = _placed(found, corner, step)
            kept = allowed(found, None, space.valid) & allowed(placed, mask, None)
            if finer is not None:
                gain, new = _continuation(finer, placed, _LARGEST * step / _STEP, slack)
                found, kept = replace(found, scores=found.scores * gain), kept & new
            if not last:
                kept &= (scales := found.scales) <= _LARGEST
                large.append(_placed(found[(scales > _LARGEST / 2) & (scales <= _LARGEST)], corner, step))
                larger = larger or bool((scales > _LARGEST / 2).any())
            yield space, corner, step, found[kept]
        if not larger:  # the last level, or a detector of small keypoints only
            return
        finer, greys, step = Keypoints.join(large), greys.decimated(_STEP), step * _STEP


def _tiles(
    greys: GreyReader, step: int, method: Detection
) -> Iterator[tuple[PreparedImage, np.ndarray, Keypoints]]:
    for top, bottom in threads.spans(greys.shape[0], TILE):
        for left, right in threads.spans(greys.shape[1], TILE):
            space, corner = _tile(greys, step, left, top)
            found = method.detector.detect(space)
            at = found.xy + corner + 0.5
            yield space, corner, found[((at >= (left, top)) & (at < (right, bottom))).all(1)]


def _tile(greys: GreyReader, step: int, left: int, top: int) -> tuple[PreparedImage, np.ndarray]:
    """The scale space of a tile with its overlap, and the corner of that."""
    x, y = corner = np.maximum([left - _OVERLAP, top - _OVERLAP], 0)
    grey = greys[y : top + TILE + _OVERLAP, x : left + TILE + _OVERLAP]
    space, known = PreparedImage(Image(grey)), ~np.isnan(grey)
    # The whole image's scale takes the place of the tile's own.
    space.valid, space.step = None if known.all() else known, step
    space.grey[:] = grey if known.all() else np.nan_to_num(grey, nan=grey[known].mean() if known.any() else 0)
    return space, corner


def _placed(keypoints: Keypoints, corner: np.ndarray, step: int) -> Keypoints:
    return Keypoints((keypoints.xy + corner) * step, keypoints.frames * step, keypoints.scores)


def _continuation(
    finer: Keypoints, coarser: Keypoints, limit: float, slack: float
) -> tuple[float, np.ndarray]:
    """The factor that puts a level's scores on the finer level's scale, and which of its keypoints are new.

    Both come from the keypoints that the two levels share, so they hold for any detector.
    """
    from scipy.spatial import KDTree

    def places(keypoints: Keypoints) -> np.ndarray:
        return np.c_[keypoints.xy, keypoints.scales]

    distances, rows = KDTree(places(finer)).query(places(coarser), distance_upper_bound=0.3 * limit)
    shared = np.isfinite(distances)
    gain = float(np.median(finer.scores[rows[shared]] / coarser.scores[shared])) if shared.any() else 1.0
    return gain, ~shared & (coarser.scales > slack * limit)
