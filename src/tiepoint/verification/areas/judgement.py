"""The verdict of the areas on a homography, whatever proposed it."""

from tiepoint.geometry.acceptance import AREAS
from tiepoint.matching.areas.overlap import CommonArea
from tiepoint.verification.areas.ambiguity import is_ambiguous
from tiepoint.verification.areas.evidence import AreaEvidence
from tiepoint.verification.areas.refinement import AreaFit
from tiepoint.verification.reasons import FIXED, REPEATED, UNSUPPORTED


def fault_of(common: CommonArea, evidence: AreaEvidence, least: float = AREAS.support) -> str:
    """What is wrong with the evidence for a homography, or ""."""
    if evidence.significance < least:
        return UNSUPPORTED
    if evidence.at_rest and evidence.share < AREAS.at_rest:
        return FIXED
    # Two equal images need no motion, even if a repeat would allow one.
    return REPEATED if not (evidence.at_rest and evidence.is_broad) and is_ambiguous(common, evidence) else ""


def judge_fit(areas: AreaFit | None, least: float = AREAS.support) -> str:
    """`fault_of` a model that was fitted to the blocks."""
    return fault_of(areas.common, areas.evidence, least) if areas else UNSUPPORTED
