"""The attempt that needs no keypoints: a search by areas, whose best poses are refined and judged."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tiepoint.core.geometry import EPIPOLAR_MODELS
from tiepoint.geometry.acceptance import AREAS
from tiepoint.matching.areas.channels import ImagePair, as_faint
from tiepoint.matching.areas.overlap import Lattice
from tiepoint.matching.areas.search import search_areas, search_shifts
from tiepoint.pipeline.attempts.attempt import Attempt, ViewPair
from tiepoint.verification.areas.evidence import weigh_areas
from tiepoint.verification.areas.judgement import fault_of, judge_fit
from tiepoint.verification.areas.refinement import COARSE, AreaFit, fit_level, refine_by_areas
from tiepoint.verification.correspondences import Correspondences
from tiepoint.verification.reasons import FIXED, REPEATED
from tiepoint.verification.verifier import Verification

_PURSUED = 2  # poses of each round
_MEMBERS, _MARGINS = 0.48, 1.6  # a share and a sum, over coarse blocks; most false poses reach neither
_SAME = 3.0  # coarse samples between poses that lead to one model
_SHIFTED = Lattice(512, 24, 12, 100)


def proved_poses(images: ImagePair, rounds: int | None = None) -> list[AreaFit]:
    """The poses that the areas prove, in so many rounds of the search."""
    found: list[AreaFit] = []
    for matrices in itertools.islice(search_areas(images), rounds):
        for matrix in _promising(images, matrices):
            if any(
                x.common.distance(matrix, 0.5) < _SAME * x.common.spacing(COARSE.samples**2) for x in found
            ):
                continue
            areas = refine_by_areas(images, matrix, 2)
            fault = judge_fit(areas, AREAS.alone)
            if areas and fault == REPEATED and areas.evidence.is_broad:
                return found  # a later pose could only be a repeat whose overlap is too small to show it
            if areas and not fault:
                found.append(areas)
                evidence = areas.evidence
                if evidence.significance >= AREAS.ample and evidence.share > 0.5 and not areas.at_rest:
                    return found
    return found or list(itertools.islice(_faint_shifts(images), 1))


def _promising(images: ImagePair, matrices: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The affine maps that the best of some poses lead to, if their coarse blocks hold any promise."""
    starts = []
    for matrix in matrices:
        if coarse := fit_level(images, matrix, COARSE, "affine"):
            members, distinct = coarse.fit.membership, coarse.blocks.distinct
            margins = members @ coarse.blocks.margins
            if margins > _MARGINS or members @ distinct > _MEMBERS * distinct.sum():
                starts.append((margins, coarse.fit.matrix))
    return [matrix for _, matrix in sorted(starts, key=lambda start: -start[0])[:_PURSUED]]


def _faint_shifts(images: ImagePair) -> Iterator[AreaFit]:
    """The translations of two images whose detail lies under their noise, or is very fine."""
    for matrix in search_shifts(faint := as_faint(images)):
        areas = fit_level(faint, matrix, _SHIFTED, "translation")
        if not areas or (areas.fit.membership > 0.5).mean() < 0.2 or judge_fit(areas, AREAS.shifted):
            continue
        plain = replace(areas.common, images=images)  # what is fixed may show better to sharper blocks
        if not (areas.at_rest and fault_of(plain, weigh_areas(plain)) == FIXED):
            yield areas


def _searched(pair: ViewPair, _: Verification) -> list[Correspondences]:
    found = proved_poses((pair.a.areas, pair.b.areas))
    return [areas.proved for areas in found] or [Correspondences.none()]  # an empty set counts as tried


def _applies(pair: ViewPair) -> bool:
    return pair.options.model not in EPIPOLAR_MODELS  # blocks follow a plane, which fixes no epipolar model


AREA_SEARCH = Attempt("areas", _searched, _applies, pooled=False, needs_features=False)
