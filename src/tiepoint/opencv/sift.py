"""`cv2.SIFT` on our detector and descriptor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.extras import require
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.sift import Sift
from tiepoint.detectors.dog import Dog
from tiepoint.detectors.refiners.orientation import Orientation
from tiepoint.formats.interchange.opencv import from_opencv, to_opencv
from tiepoint.imaging.octaves import FIRST_SIGMA, LEVELS_PER_OCTAVE
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.opencv.stand_in import StandIn
from tiepoint.pipeline.extract import select_keypoints
from tiepoint.pipeline.method import Method

_ALL = 1 << 30
_ANY_EDGE = 1e9


class SIFT(StandIn):
    """Takes the arguments of `cv2.SIFT_create`.

    Keypoints come strongest first, and lie where `enable_precise_upscale=True` would put them. `nfeatures`
    is exact, and counts within the mask. Images of any depth are taken.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        self._own = require("cv2").SIFT_create(*args, **options)

    def detect(self, image: Any, mask: Any = None) -> Any:
        """The keypoints of an image, or of each in a list."""
        if isinstance(image, (list, tuple)):
            return tuple(map(self.detect, image, mask or [None] * len(image)))
        if not self._ours(image, mask):
            return self._own.detect(image, mask)
        return to_opencv(self._detect(_scale_space(image), mask))

    def compute(
        self, image: Any, keypoints: Sequence[Any] | None, descriptors: Any = None
    ) -> tuple[Any, Any]:
        """The keypoints and their descriptors, for an image or for each in a list."""
        if isinstance(image, (list, tuple)):
            results = [self.compute(*one) for one in zip(image, keypoints or (), strict=True)]
            return tuple(found for found, _ in results), tuple(rows for _, rows in results)
        if not self._ours(image, None):
            return self._own.compute(image, keypoints)
        keypoints = () if keypoints is None else tuple(keypoints)
        return keypoints, self._describe(_scale_space(image), from_opencv(keypoints, span=2))

    def detectAndCompute(
        self, image: Any, mask: Any = None, descriptors: Any = None, useProvidedKeypoints: bool = False
    ) -> tuple[Any, Any]:
        """Both steps, sharing one scale space."""
        if useProvidedKeypoints or not self._ours(image, mask):
            return self._own.detectAndCompute(image, mask, descriptors, useProvidedKeypoints)
        space = _scale_space(image)
        keypoints = self._detect(space, mask)
        return to_opencv(keypoints), self._describe(space, keypoints)

    def _ours(self, image: Any, mask: Any) -> bool:
        """Our scale space has one shape, and lives in main memory. OpenCV also reports what is no image."""
        shape = self._own.getNOctaveLayers(), self._own.getSigma()
        arrays = isinstance(image, np.ndarray) and (mask is None or isinstance(mask, np.ndarray))
        return arrays and image.size > 0 and np.allclose(shape, (LEVELS_PER_OCTAVE, 2 * FIRST_SIGMA))

    def _detect(self, space: PreparedImage, mask: np.ndarray | None) -> Keypoints:
        edge, count = self._own.getEdgeThreshold(), self._own.getNFeatures()
        # OpenCV's test of edges is the same for r and 1 / r. It passes nothing at 1, and all from 0 down.
        edge = min(max(edge, 1 / edge, 1 + 1 / _ANY_EDGE), _ANY_EDGE) if edge > 0 else _ANY_EDGE
        detector = _ByResponse(contrast=max(self._own.getContrastThreshold(), 0), edge=edge)
        method = Method(detector, (Orientation(),), Sift())
        mask = mask if mask is not None and mask.size else None
        return select_keypoints(space, method, count if count > 0 else _ALL, mask, spread=0)

    def _describe(self, space: PreparedImage, keypoints: Any) -> np.ndarray:
        rows = Sift().describe(space, keypoints)
        return rows if self._own.descriptorType() == require("cv2").CV_8U else rows.astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class _ByResponse(Dog):
    """Scores as OpenCV does, with no favour for large blobs."""

    def detect(self, space: PreparedImage) -> Keypoints:
        found = super().detect(space)
        return replace(found, scores=found.scores / np.sqrt(found.scales))


def _scale_space(image: np.ndarray) -> PreparedImage:
    colour = image.ndim == 3 and image.shape[2] > 1
    if colour and image.shape[2] not in (3, 4):
        raise TiepointError(f"an image must be grey, BGR or BGRA, not of shape {image.shape}")
    if image.dtype != np.uint8:
        return PreparedImage(Image(image[..., 2::-1] if colour else image))
    cv2 = require("cv2")
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if colour else image.reshape(image.shape[:2])
    space = PreparedImage(Image(grey))
    # OpenCV's contrast is a share of 255, not of the image's own span.
    np.multiply(grey, np.float32(1 / 255), out=space.grey)
    return space
