"""Keypoints with their descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.core.errors import TiepointError, check_name
from tiepoint.core.keypoints import Keypoints, rows_of
from tiepoint.core.values import Value

METRICS = ("l2", "hamming")


@dataclass(frozen=True, eq=False, repr=False)
class Features(Value):
    """One descriptor for each keypoint.

    Attributes:
        keypoints: the N frames.
        descriptors: (N, D) uint8 or float32. Under "hamming", each byte holds eight bits.
        metric: "l2" or "hamming".
        descriptor: the descriptor's name, or "" if unknown. Only features of one name can be matched.
        ratio: the descriptor's tuned limit for the ratio test.
        size: width and height of the upright image, if known.
        orientation: the image's EXIF orientation, for exports that need stored pixels.
    """

    keypoints: Keypoints
    descriptors: np.ndarray
    metric: str = "l2"
    descriptor: str = ""
    ratio: float = 0.8
    size: tuple[int, int] | None = None
    orientation: int = 1

    def __post_init__(self) -> None:
        check_name("metric", self.metric, METRICS)
        descriptors = np.asarray(self.descriptors)
        if descriptors.ndim != 2 or len(descriptors) != len(self.keypoints):
            raise TiepointError(
                f"descriptors must have shape ({len(self.keypoints)}, D), not {descriptors.shape}"
            )
        self._set(descriptors=descriptors)

    @staticmethod
    def join(parts: Sequence["Features"]) -> "Features":
        """All of `parts`, which share a descriptor and an image, in order."""
        keypoints = Keypoints.join([part.keypoints for part in parts])
        descriptors = np.concatenate([part.descriptors for part in parts])
        return replace(parts[0], keypoints=keypoints, descriptors=descriptors)

    def __len__(self) -> int:
        return len(self.keypoints)

    def __getitem__(self, index: int | slice | ArrayLike) -> "Features":
        rows = rows_of(index, len(self))
        return replace(self, keypoints=self.keypoints[rows], descriptors=self.descriptors[rows])

    def __repr__(self) -> str:
        kind = f"{self.descriptors.shape[1]} × {self.descriptors.dtype}"
        return f"Features({len(self)}, {self.descriptor or 'unnamed'}, {kind}, {self.metric})"
