"""Harris corners (Harris and Stephens, "A combined corner and edge detector", 1988).

Corners are the peaks of det M − α tr² M, where M holds the second moments of the gradient.
"""

from dataclasses import dataclass

from tiepoint.detectors.blocks.corners import Corners
from tiepoint.roles import number


@dataclass(frozen=True, kw_only=True)
class Harris(Corners):
    """Corners of one scale, for views that differ little in size.

    Peaks are located between the pixels. As in the paper, that of a lone corner lies inside its tip, by
    about the window's σ. That of a crossing lies on it, unless the blur is too wide for the window. Scores
    are the response's fourth root, which grows as contrast does.

    Attributes:
        alpha: how much an edge counts against a corner.
    """

    name = "harris"
    alpha: float = number(0.04, 0, 0.25)
