"""The test for repeats: whether the areas fit as well after a shift.

Lines of text, a grid, a checkerboard and a codec's blocks agree with themselves at many shifts, in any two
images that have them. A true model beats the best such shift block by block; a false one wins half the time.
"""

import numpy as np

from tiepoint.geometry.acceptance import AREAS
from tiepoint.geometry.transfer import transfer_keypoints
from tiepoint.core.keypoints import Keypoints
from tiepoint.matching.areas.blocks import REACH, match_blocks
from tiepoint.matching.areas.overlap import CommonArea
from tiepoint.matching.areas.shifts import shift_surface, take_peak
from tiepoint.verification.areas.evidence import AreaEvidence

_SAMPLES = 256**2
_DECISIVE = 0.05  # by which one block's peak beats another


def is_ambiguous(common: CommonArea, evidence: AreaEvidence) -> bool:
    """Whether the strongest other shift explains the blocks that agree about as well."""
    blocks, spacing = evidence.blocks, common.spacing(_SAMPLES)
    surface = shift_surface(*common.resampled(spacing), 1.2, signed=False)
    reach = (REACH + 2) * np.sqrt(abs(np.linalg.det(blocks.a.frames[0]) / np.linalg.det(common.axes)))
    take_peak(surface, round(reach / spacing), np.zeros(2, int))
    shift = common.axes @ take_peak(surface, 0) * spacing
    for sign in 1, -1:  # a repeat works both ways, and the overlap may leave room for only one
        moved = blocks.a.xy + sign * shift
        if len(rows := np.flatnonzero(common.sees(moved))) > len(blocks) / 2:
            break
    if not len(rows):
        return False
    places = transfer_keypoints(Keypoints(moved, blocks.a.frames, blocks.a.scores)[rows], common.matrix)
    rival = AreaEvidence.of(match_blocks(common.images, blocks.a[rows], places, blocks.side))
    if rival.significance < max(AREAS.rival, AREAS.rival_share * evidence.significance):
        return False
    leads = (blocks.peaks[rows] - rival.blocks.peaks)[evidence.agrees[rows]]
    wins, losses = (leads > _DECISIVE).sum(), (leads < -_DECISIVE).sum()
    return bool(wins < AREAS.wins + AREAS.wins_per_loss * losses)
