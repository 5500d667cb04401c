"""Which of two motions is the scene's, where one part of the images is at rest and another moves."""

import math
from dataclasses import replace

import numpy as np

from tiepoint.core.geometry import PLANAR_MODELS, Geometry
from tiepoint.geometry.acceptance import AREAS
from tiepoint.matching.areas.channels import ImagePair
from tiepoint.matching.areas.correlation import correlate_blocks
from tiepoint.matching.areas.overlap import CORNERS, Lattice
from tiepoint.verification.areas.evidence import AreaEvidence
from tiepoint.verification.areas.refinement import refine_by_areas

_SAMPLES = 256
_AHEAD = 0.2  # of the blocks that agree with the motion
_LEAD = 0.2  # of a block's peak under the motion, over its peak at rest
_DIRECTIONS = np.array([np.cos(_angles := np.arange(4) * np.pi / 4), np.sin(_angles)])


def resting_share(found: Geometry) -> float:
    """The share of a geometry's tie points that have not moved."""
    return float(np.mean(np.hypot(*(found.points_a - found.points_b).T) < 1)) if found else 0.0


def moves_throughout(images: ImagePair, scene: ImagePair, found: Geometry) -> bool:
    """Whether what moves is spread over the overlap, as a scene behind dust is and a passer-by is not.

    The motion was found in `scene`, the images without what is fixed. The images themselves must show it too.
    """
    if found.model not in PLANAR_MODELS:
        return spread(found.points_a, CORNERS * images[0].size) > AREAS.spread
    assert found.matrix is not None
    if not (areas := refine_by_areas(scene, found.matrix, 2)):
        return False
    common = replace(areas.common, images=images)
    # The blocks must be fine enough to tell the two motions apart.
    samples = min(max(_SAMPLES, 3 * math.sqrt(common.area) / (common.distance(np.eye(3), 0.5) + 1e-3)), 4000)
    evidence = AreaEvidence.of(common.blocks(Lattice(round(samples), 20, 16)))
    if len(blocks := evidence.blocks[evidence.agrees]) < AREAS.fewest:
        return False
    ahead = (
        blocks.peaks > correlate_blocks(images, blocks.a, blocks.a, blocks.side, 2).combined[:, 2, 2] + _LEAD
    )
    return ahead.mean() > _AHEAD and spread(blocks.a.xy[ahead], evidence.blocks.a.xy) > AREAS.spread


def spread(points: np.ndarray, within: np.ndarray) -> float:
    """About the share that some points enclose of what others do. Their extremes may be strays."""
    if len(points) < AREAS.fewest:
        return 0.0
    own, whole = (
        np.ptp(np.quantile(x @ _DIRECTIONS, (0.02, 0.98), axis=0), axis=0) for x in (points, within)
    )
    shares = own / (whole + 1e-9)
    return float((shares[:2] * shares[2:]).min())
