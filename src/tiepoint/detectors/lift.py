"""LIFT (Yi, Trulls, Lepetit and Fua, "LIFT: learned invariant feature transform", 2016).

As in the paper, the parts are taken apart for use. The detector runs on whole images, four to an octave, and
the maxima over position and scale take the place of the soft argmax. Only those are oriented and described.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.score_maps import FAINTEST, peaks, score_map, shrunk
from tiepoint.formats.access import PathLike
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.frames import rotations
from tiepoint.networks.runtime.trained import Trained
from tiepoint.roles import Descriptor, Detector, Refiner

_STEP, _LEVELS = 2**0.25, 17
_RADIUS, _BORDER = 2, 4
_BLUR = 0.8  # of the scores, whose creases would otherwise split and shift peaks


class _ScoreLevel(NamedTuple):
    """The scores of one size of the image, whose pixels are `factors` times the image's along x and y."""

    scores: np.ndarray
    factors: np.ndarray


@dataclass(frozen=True, kw_only=True)
class _LiftPart(Trained):
    role = "features"
    weights: PathLike = "lift"


class _LiftOrientation(_LiftPart, Refiner):
    orients = True

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        directions = self.model.part("orientation").run(space, keypoints)
        return replace(keypoints, frames=keypoints.frames @ rotations(directions, np))


@dataclass(frozen=True, kw_only=True)
class Lift(_LiftPart, Detector, Descriptor):
    """A detector, an orientation and a descriptor that were trained through each other.

    Attributes:
        weights: "lift", or a file from `tiepoint train`.
    """

    upright: bool = False

    @property
    def steps(self) -> tuple[_LiftOrientation]:
        return (_LiftOrientation(weights=self.weights),)

    def detect(self, space: PreparedImage) -> Keypoints:
        """Every maximum over position and scale, with a round, upright frame."""
        found, levels = [Keypoints.from_points([])], self._levels(space.grey)
        finer, level = None, next(levels, None)
        for coarser in levels:
            assert level is not None
            found.append(_maxima(finer, level, coarser, self.model.network.sigma))
            finer, level = level, coarser
        return Keypoints.join(found)

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, 128) float32 descriptors."""
        return self.model.part("descriptor").run(space, keypoints)

    def _levels(self, grey: np.ndarray) -> Iterator[_ScoreLevel]:
        for factor in _STEP ** np.arange(_LEVELS):
            if min(grey.shape) / factor <= 2 * _BORDER:
                return
            image, factors = shrunk(grey, factor)
            yield _ScoreLevel(gaussian_filter(score_map(self.model.network, image), _BLUR), factors)


def _maxima(finer: _ScoreLevel | None, level: _ScoreLevel, coarser: _ScoreLevel, sigma: float) -> Keypoints:
    """The peaks of a level that top both its neighbours, at the scale of a parabola through the three."""
    found = peaks(level.scores, radius=_RADIUS, threshold=FAINTEST, border=_BORDER, scale=sigma)
    xy = (found.xy + 0.5) * level.factors - 0.5
    before, own, after = (_highest(each, xy) for each in (finer or coarser, level, coarser))
    kept = (own > before) & (own >= after)
    rise, fall = (own - before)[kept], (own - after)[kept]
    scales = sigma * np.sqrt(level.factors.prod()) * _STEP ** ((rise - fall) / (2 * (rise + fall)))
    return Keypoints.from_points(xy[kept], scales=scales, scores=found.scores[kept])


def _highest(level: _ScoreLevel, xy: np.ndarray) -> np.ndarray:
    """(N,) the top score around each place of the image."""
    x, y = ((xy + 0.5) / level.factors).astype(np.intp).T[..., None, None]
    around = np.arange(-_RADIUS, _RADIUS + 1)
    return level.scores[y + around[:, None], x + around].max((1, 2))
