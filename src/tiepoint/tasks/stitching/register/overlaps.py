"""Which images overlap, and their tie points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.features import Features
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.values import Value
from tiepoint.formats.image.source import ImageSource
from tiepoint.geometry.acceptance import MOSAIC
from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.estimate import estimate
from tiepoint.imaging.greys import Greys
from tiepoint.imaging.intensity import intensity
from tiepoint.imaging.pyramid import Pyramid
from tiepoint.imaging.scale_space import ScaleSpace
from tiepoint.matching.nearest import Nearest
from tiepoint.pipeline.extract import describe_keypoints, select_keypoints
from tiepoint.pipeline.method import resolve_method
from tiepoint.tasks.stitching.register.agreement import agreement
from tiepoint.tasks.stitching.register.graph import label_groups
from tiepoint.tasks.stitching.register.shortlist import shortlist
from tiepoint.verification.refinement import refine_matches

# Working pixels and features of an image. The second look is taken only if the first leaves images apart.
_LOOKS = ((350_000, 1200), (2_000_000, 6000))
_HELD = 150_000_000  # working pixels of all images together, whose pyramids stay in memory
_SPREAD = 0.6  # overlaps lie at the rim, where the strongest features seldom are
_RATIO = 0.9
_TOLERANCE = 0.004  # of the diagonal: room for the lens and for some parallax
_FEWEST, _MOST = MOSAIC.inliers, 96  # tie points of a pair
_HYPOTHESES = 3
_LARGEST_ZOOM = 8.0
DOUBTFUL = MOSAIC.doubtful


@dataclass(frozen=True, eq=False, repr=False)
class Overlap(Value):
    """The tie points of two images.

    Attributes:
        a, b: the images' places in the list.
        points_a, points_b: (K, 2) pixels. Any first few are spread over the overlap.
        support: how many matches agreed, of which the tie points are a choice.
        agreement: the correlation of the two images' detail over the whole overlap.
        matrix: the pair's own homography from a to b.
        residuals: (K, 2) pixels of b, from each tie point to where the layout puts it.
    """

    a: int
    b: int
    points_a: np.ndarray
    points_b: np.ndarray
    support: int
    agreement: float
    matrix: np.ndarray
    residuals: np.ndarray | None = None

    @property
    def doubt(self) -> float:
        """What the agreement leaves unexplained, with a floor under which differences mean nothing."""
        return MOSAIC.perfect - self.agreement

    def __repr__(self) -> str:
        return f"Overlap({self.a} and {self.b}, {len(self.points_a)} tie points)"


@dataclass(frozen=True, eq=False)
class _View:
    """An image at its working size. `enlarge` maps its pixels to the full-size ones."""

    features: Features
    pyramid: Pyramid
    size: tuple[int, int]
    valid: np.ndarray | None
    enlarge: np.ndarray


def relative_doubts(overlaps: Sequence[Overlap]) -> np.ndarray:
    """Each pair's doubt, as a multiple of that of the set's good pairs."""
    doubts = np.array([one.doubt for one in overlaps])
    # Look-alikes may far outnumber the true pairs, of which there is about one for each image.
    images = len({end for one in overlaps for end in (one.a, one.b)})
    return doubts / np.quantile(doubts, min(0.25, images / 2 / len(doubts)))


def find_overlaps(images: Sequence[ImageSource]) -> tuple[list[Overlap], list[bool]]:
    """The overlaps, and whether each image has enough features to have any."""
    found: list[Overlap] = []
    groups = np.arange(len(images))
    for pixels, budget in _LOOKS:
        views = threads.run(partial(_view, min(pixels, _HELD // len(images)), budget), images)
        tried = {(one.a, one.b) for one in found}
        sure = groups  # a doubtful pair must not end the search for an image's true neighbours
        while sure.any():
            pairs = shortlist([view.features for view in views], sure, tried)
            tried.update(pairs)
            if not (fresh := [one for one in threads.run(partial(_verify, views), pairs) if one]):
                break
            found += fresh
            ends, before = [(one.a, one.b) for one in found], (groups, sure)
            groups = label_groups(len(images), ends)
            sure = label_groups(len(images), compress(ends, relative_doubts(found) < DOUBTFUL))
            if np.array_equal(before, (groups, sure)):
                break
        textured = [len(view.features) >= _FEWEST for view in views]
        del views
        if not groups.any():
            break
    return found, textured


def _view(pixels: int, budget: int, image: ImageSource) -> _View:
    step = max(min(round(math.sqrt(math.prod(image.size) / pixels)), *image.size), 1)
    space = ScaleSpace(_reduced(image, step) if step > 1 else image.image())
    method = resolve_method("dog+tienet")
    keypoints = select_keypoints(space, method, budget, None, _SPREAD)
    enlarge = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2], [0, 0, 1]])
    return _View(
        describe_keypoints(space, keypoints, method.descriptor),
        space.pyramid,
        space.size,
        space.valid,
        enlarge,
    )


def _reduced(image: ImageSource, step: int) -> Image:
    """Sums of whole blocks of intensity, with NaN for no data."""
    if image.huge:
        return Image(Greys.of(image).normalised().reduced(step))
    grey, valid = intensity(image.image())
    if valid is not None:
        grey[~valid] = np.nan
    height, width = (length // step * step for length in grey.shape)
    rows = grey[:height, :width].reshape(-1, step, width).sum(1)
    return Image(sum((rows[:, i::step] for i in range(1, step)), rows[:, ::step]))


def _hypotheses(first: _View, second: _View) -> Iterator[tuple[float, np.ndarray, Keypoints, Keypoints]]:
    """The agreement, matrix and inliers of each credible homography among the matches.

    The best supported need not be the true one: a watermark or a row of windows may outvote a narrow overlap.
    """
    matches = Nearest().match(first.features, second.features, ratio=_RATIO, mutual=True)
    tolerance, sizes = max(_TOLERANCE * math.hypot(*second.size), 1.5), (first.size, second.size)
    for tries in range(1, _HYPOTHESES + 1):
        if len(matches) < _FEWEST:
            return
        a, b = (
            first.features.keypoints[matches.indices[:, 0]],
            second.features.keypoints[matches.indices[:, 1]],
        )
        found = estimate(
            a.xy,
            b.xy,
            model="homography",
            threshold=tolerance,
            scores=matches.scores,
            sizes=sizes,
            tries=tries,
        )
        if found.matrix is None or len(found.points_a) < _FEWEST:
            return
        matrix = found.matrix * np.sign(found.matrix[2] @ [*found.points_a.mean(0), 1])
        if _plausible(matrix, found.points_a):
            alike = agreement((first.pyramid, second.pyramid), sizes, (first.valid, second.valid), matrix)
            if alike > (MOSAIC.agreement if len(found.points_a) >= 2 * _FEWEST else 2 * MOSAIC.agreement):
                yield alike, matrix, a[found.inliers], b[found.inliers]
                if alike > MOSAIC.conclusive:
                    return
        matches = matches[~found.inliers]


def _verify(views: Sequence[_View], pair: tuple[int, int]) -> Overlap | None:
    first, second = views[pair[0]], views[pair[1]]
    if min(len(first.features), len(second.features)) < _FEWEST:
        return None
    if not (credible := list(_hypotheses(first, second))):
        return None
    alike, matrix, a, b = max(credible, key=lambda hypothesis: hypothesis[0])
    rows = np.argsort(a.scales, kind="stable")  # small features are the precise ones
    rows = rows[_in_turns(a.xy[rows])[:_MOST]]
    refined = refine_matches(first.pyramid, second.pyramid, a[rows], b[rows])
    held = refined.correlation > MOSAIC.correlation
    if held.sum() < _FEWEST:
        held[:] = True
    return Overlap(
        *pair,
        transfer(first.enlarge, a.xy[rows[held]]),
        transfer(second.enlarge, refined.keypoints.xy[held]),
        len(a),
        alike,
        second.enlarge @ matrix @ np.linalg.inv(first.enlarge),
    )


def _plausible(matrix: np.ndarray, points: np.ndarray) -> bool:
    """No mirror image, and no collapse."""
    area = np.linalg.det(matrix) / np.maximum(points @ matrix[2, :2] + matrix[2, 2], 1e-9) ** 3
    return bool(area.min() > _LARGEST_ZOOM**-2 and area.max() < _LARGEST_ZOOM**2)


def _in_turns(points: np.ndarray) -> np.ndarray:
    """An order in which the cells of a grid over the points take turns."""
    cells = ((points - points.min(0)) * 4.99 / (np.ptp(points, axis=0) + 1e-6)).astype(int) @ [1, 5]
    order = np.argsort(cells, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return order[np.lexsort((cells[order] * 7 % 25, turns))]
