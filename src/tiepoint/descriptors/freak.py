"""FREAK (Alahi, Ortiz and Vandergheynst, "FREAK: fast retina keypoint", CVPR 2012).

As in a retina, 43 overlapping fields grow with their distance from the centre. 512 of their 903 pairs are
learned as ORB's are.
"""

from typing import ClassVar

from tiepoint.descriptors.blocks.comparisons import LearnedComparisons
from tiepoint.imaging.binary.patterns import FREAK


class Freak(LearnedComparisons):
    """512 learned comparisons within 10 σ, the coarsest first.

    The angle is the frame's; for the paper's, put the refiner "symmetric-pairs" before it. Matching uses
    all bits at once, with no cascade.
    """

    recipe = "freak"
    ratio = 0.9
    fields = FREAK
    shapes: ClassVar = {"pairs": (512, 2)}
