"""What the detectors of extrema over position and scale share, other than DoG."""

from dataclasses import dataclass
from functools import partial

from tiepoint.core.errors import check_range
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.curvature import MARGIN, find_blobs
from tiepoint.detectors.blocks.duplicates import distinct
from tiepoint.imaging.scale_space import ScaleSpace


@dataclass(frozen=True, kw_only=True)
class Blobs:
    """The options of a blob detector.

    Attributes:
        contrast: the height of the faintest Gaussian blob kept, for an image that spans 0 to 1. The default
            is low, so that `max_features` decides.
        edge: the largest ratio of the response's principal curvatures.
        upright: give every frame the angle 0, for cameras that never roll.
    """

    contrast: float = 0.01
    edge: float = 15.0
    upright: bool = False

    def __post_init__(self) -> None:
        check_range("contrast", self.contrast, 0, 1)
        check_range("edge", self.edge, 1, above=True)

    def _detect(self, space: ScaleSpace, *, determinant: bool) -> Keypoints:
        search = partial(find_blobs, contrast=self.contrast, edge=self.edge, determinant=determinant)
        return distinct(space.sweep(search, MARGIN))
