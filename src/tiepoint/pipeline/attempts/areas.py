"""The attempt that needs no keypoints: a search by areas, whose best poses are refined and judged."""

import itertools

import numpy as np

from tiepoint.core.geometry import EPIPOLAR_MODELS
from tiepoint.geometry.acceptance import AREAS
from tiepoint.matching.areas.channels import ImagePair, as_faint
from tiepoint.matching.areas.overlap import Level
from tiepoint.matching.areas.search import search_areas, search_shifts
from tiepoint.pipeline.attempts.attempt import Attempt, ViewPair
from tiepoint.verification.areas.judgement import judge_fit
from tiepoint.verification.areas.refinement import COARSE, AreaFit, fit_level, refine_by_areas
from tiepoint.verification.correspondences import Correspondences
from tiepoint.verification.verifier import Verification

_FAINT = Level(512, 24, 12)
_PURSUED = 2  # poses of each round


def proved_poses(images: ImagePair, rounds: int | None = None) -> list[AreaFit]:
    """The poses that the areas prove, in so many rounds of the search."""
    found: list[AreaFit] = []
    for matrices in itertools.islice(search_areas(images), rounds):
        starts = sorted((_start(images, matrix) for matrix in matrices), key=lambda start: -start[0])
        for _promise, matrix in starts[:_PURSUED]:
            if any(
                common.distance(matrix, 0.5) < 3 * common.spacing(COARSE.samples**2)
                for common in (x.common for x in found)
            ):
                continue
            areas = refine_by_areas(images, matrix, 2)
            if areas and not judge_fit(areas, AREAS.alone):
                found.append(areas)
                evidence = areas.evidence
                if evidence.significance >= AREAS.ample and evidence.share > 0.5 and not evidence.at_rest:
                    return found
    return found or _faint_shifts(images)


def _faint_shifts(images: ImagePair) -> list[AreaFit]:
    """The translation of two images whose detail lies under their noise, if the areas prove one."""
    faint = as_faint(images)
    for matrix in search_shifts(faint):
        areas = fit_level(faint, matrix, _FAINT, "translation")
        if areas and not judge_fit(areas, AREAS.shifted):
            return [areas]
    return []


def _searched(pair: ViewPair, _: Verification) -> list[Correspondences]:
    found = proved_poses((pair.a.areas, pair.b.areas))
    return [areas.proved for areas in found] or [Correspondences.none()]  # an empty set counts as tried


def _start(images: ImagePair, matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """How promising a pose is, and the affine map that it leads to."""
    if not (coarse := fit_level(images, matrix, COARSE, "affine")):
        return 0.0, matrix
    return float(coarse.fit.membership @ coarse.blocks.margins), coarse.fit.matrix


def _applies(pair: ViewPair) -> bool:
    return pair.options.model not in EPIPOLAR_MODELS  # blocks follow a plane, which fixes no epipolar model


AREA_SEARCH = Attempt("areas", _searched, _applies, pooled=False, needs_features=False)
