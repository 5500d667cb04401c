"""Rotated BRIEF (Rublee et al., "ORB: an efficient alternative to SIFT or SURF", 2011).

Rotating each patch to its centroid makes random tests alike, so ORB learns tests that stay uncorrelated.
"""

from typing import ClassVar

from tiepoint.descriptors.blocks.comparisons import LearnedComparisons
from tiepoint.imaging.binary.patterns import ORB


class OrbDescriptor(LearnedComparisons):
    """256 learned comparisons within 7.2 σ, which is the paper's patch for a corner of the detector "orb".

    The tests are our own, from `tiepoint train orb`, so the bits cannot be matched with OpenCV's. They
    join every second place of the paper's, and rotate by the exact angle, not by steps of 12°.
    """

    recipe = "orb"
    ratio = 0.9
    fields = ORB
    shapes: ClassVar = {"pairs": (256, 2)}
