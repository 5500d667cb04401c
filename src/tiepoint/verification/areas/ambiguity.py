"""The test for repeats: whether the areas fit as well after a shift.

Lines of text, a grid, a checkerboard and a codec's blocks agree with themselves at many shifts, in any two
images that have them. A true model beats the best such shift block by block; a false one wins half the time.
"""

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.geometry.acceptance import AREAS
from tiepoint.geometry.algebra import transfer
from tiepoint.geometry.transfer import transfer_keypoints
from tiepoint.matching.areas.blocks import REACH, match_blocks
from tiepoint.matching.areas.channels import MARGIN
from tiepoint.matching.areas.overlap import CORNERS, CommonArea
from tiepoint.matching.areas.shifts import shift_surface, take_peak
from tiepoint.verification.areas.evidence import NEAR, AreaEvidence

_SAMPLES = 256**2
_DECISIVE = 0.05  # by which one block's peak beats another


def is_ambiguous(common: CommonArea, evidence: AreaEvidence) -> bool:
    """Whether the strongest other shift explains the blocks that agree about as well."""
    blocks, spacing = evidence.blocks, common.spacing(_SAMPLES)
    surface = shift_surface(*common.resampled(spacing), 1.2, faint=common.images[0].faint)
    reach = (REACH + 2) * common.spacing_of(blocks)
    take_peak(surface, round(reach / spacing), np.zeros(2, int))
    if not evidence.at_rest:  # what is fixed to the frame is no rival of a scene that moves
        centre = common.probes.mean(0, keepdims=True)
        rest = (
            np.linalg.solve(common.axes, (transfer(np.linalg.inv(common.matrix), centre) - centre)[0])
            / spacing
        )
        if (abs(rest[::-1]) < np.array(surface.shape) / 2).all():
            take_peak(surface, 2, rest.round().astype(int))
    shift = common.axes @ take_peak(surface, 0) * spacing
    for sign in 1, -1:  # a repeat works both ways, and the overlap may leave room for only one
        moved = blocks.a.xy + sign * shift
        corners = moved[:, None] + (CORNERS - 0.5) * (blocks.side + 2 * MARGIN) @ blocks.a.frames[0]
        if (
            len(rows := np.flatnonzero(common.sees(corners.reshape(-1, 2)).reshape(-1, 4).all(1)))
            > len(blocks) / 2
        ):
            break
    if (agreeing := blocks.distances[rows] < NEAR).sum() < AREAS.fewest:
        return False
    places = transfer_keypoints(Keypoints(moved, blocks.a.frames, blocks.a.scores)[rows], common.matrix)
    rival = match_blocks(common.images, blocks.a[rows], places, blocks.side)
    # Alike things that lie at random, such as cells, fit each other one by one but not as a whole.
    if (
        evidence.significance > max(AREAS.ample / 2, AREAS.unrivalled * AreaEvidence.of(rival).significance)
        and evidence.share > 0.5
    ):
        return False
    leads = (blocks.peaks[rows] - rival.peaks)[agreeing]
    wins, losses = (leads > _DECISIVE).sum(), (leads < -_DECISIVE).sum()
    close = np.median(rival.peaks[agreeing]) > AREAS.close * np.median(blocks.peaks[rows][agreeing])
    return bool(close and wins < AREAS.wins + AREAS.wins_per_loss * losses)
