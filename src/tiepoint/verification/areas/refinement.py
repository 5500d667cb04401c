"""Refinement by areas: a planar model fitted to blocks all over the overlap, from coarse to fine."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from tiepoint.geometry.acceptance import AREAS, Acceptance
from tiepoint.geometry.models.generators import PLANAR_GENERATORS
from tiepoint.matching.areas.blocks import BlockMatches
from tiepoint.matching.areas.channels import ImagePair
from tiepoint.matching.areas.fitting import BlockFit, fit_blocks
from tiepoint.matching.areas.overlap import CommonArea, Lattice
from tiepoint.verification.areas.evidence import AreaEvidence, weigh_areas
from tiepoint.verification.correspondences import Correspondences, Proof

COARSE = Lattice(112, 16, 10)
_LEVELS = Lattice(160, 16, 10), Lattice(320, 24, 16), Lattice(800, 24, 16), Lattice(2000, 24, 16)
_WEAK, _SMOOTHER = 0.25, 1.4  # under this peak, a last round takes wider blocks of so much wider samples
_TIGHT = 0.7  # samples; with a wider spread, finer blocks would lose their peaks
_HELD = 0.5  # of the share of members at the level before; with fewer, the images have no such detail


@dataclass(frozen=True, eq=False)
class AreaFit:
    """Block matches, their model, and the overlap under it."""

    blocks: BlockMatches
    fit: BlockFit
    common: CommonArea
    _weighed: list[AreaEvidence] = field(default_factory=list)

    @property
    def evidence(self) -> AreaEvidence:
        """What disjoint blocks say of the model."""
        if not self._weighed:
            self._weighed.append(
                weigh_areas(self.common, fitted=min(len(PLANAR_GENERATORS[self.fit.model]) // 2, 3))
            )
        return self._weighed[0]

    @property
    def at_rest(self) -> bool:
        """Whether the motion is too slight to tell from none."""
        return self.common.distance(np.eye(3), 0.5) < AREAS.slight or self.evidence.at_rest

    @property
    def is_finest(self) -> bool:
        """Whether the images have no finer detail than these blocks have seen."""
        return self.common.spacing_of(self.blocks) < 1.3 * self.common.images[0].finest

    @property
    def spread(self) -> float:
        """The standard deviation of the blocks about the model, in pixels of b."""
        return self.fit.sigma * float(np.median(self.blocks.b.scales))

    @property
    def members(self) -> BlockMatches:
        """The blocks that serve as tie points."""
        return self.blocks[(self.fit.membership > 0.5) & self.blocks.distinct]

    @property
    def correspondences(self) -> Correspondences:
        """The members, as matches."""
        members = self.members
        return Correspondences.by_rows(members.a, members.found, members.peaks)

    @property
    def proved(self) -> Correspondences:
        """The same, for a model that has passed its check."""
        proof = Proof(
            self.common.images, self.fit.model, self.evidence.significance, self.threshold, self.at_rest
        )
        return replace(self.correspondences, acceptance=Acceptance(), proof=proof)

    @property
    def threshold(self) -> float:
        """The largest error of a tie point, in pixels of b."""
        return 3 * self.spread


def fit_level(images: ImagePair, matrix: np.ndarray, level: Lattice, model: str) -> AreaFit | None:
    """One round of matching and fitting, if the overlap has room for it."""
    if not (common := CommonArea.of(images, matrix)) or len(blocks := common.blocks(level)) < AREAS.fewest:
        return None
    fit = fit_blocks(blocks, model, matrix)
    return AreaFit(blocks, fit, common) if (common := CommonArea.of(images, fit.matrix)) else None


def refine_by_areas(images: ImagePair, matrix: np.ndarray, levels: int = len(_LEVELS)) -> AreaFit | None:
    """The homography near a matrix, at the finest of so many levels at which the images still agree."""
    found = None
    for number, level in enumerate(_LEVELS[:levels]):
        if found and number > 1 and (found.fit.sigma > _TIGHT or found.is_finest):
            break
        affine = number == 0 and not matrix[2, :2].any()
        finer = fit_level(images, matrix, level, "affine" if affine else "homography")
        if not finer or (found and finer.fit.membership.mean() < _HELD * found.fit.membership.mean()):
            break
        found, matrix = finer, finer.fit.matrix
    if found and levels == len(_LEVELS) and (members := found.members) and np.median(members.peaks) < _WEAK:
        wide = Lattice(
            round(math.sqrt(found.common.area) / (_SMOOTHER * found.common.spacing_of(members))), 32, 16
        )
        return fit_level(images, matrix, wide, "homography") or found
    return found
