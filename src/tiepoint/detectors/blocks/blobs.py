"""What the detectors of extrema over position and scale share, other than DoG."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.blocks.curvature import MARGIN, find_blobs
from tiepoint.detectors.blocks.duplicates import distinct
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.roles import Detector, number


@dataclass(frozen=True, kw_only=True)
class Blobs(Detector):
    """Base of the blob detectors.

    Attributes:
        determinant: the response is the Hessian's determinant, not its trace.
        contrast: the height of the faintest Gaussian blob kept, for an image that spans 0 to 1. The default
            is low, so that `max_features` decides.
        edge: the largest ratio of the response's principal curvatures.
    """

    determinant: ClassVar[bool]
    contrast: float = number(0.01, 0, 1)
    edge: float = number(15.0, 1, above=True)
    upright: bool = False

    def detect(self, space: PreparedImage) -> Keypoints:
        search = partial(find_blobs, contrast=self.contrast, edge=self.edge, determinant=self.determinant)
        return distinct(space.sweep(search, MARGIN))
