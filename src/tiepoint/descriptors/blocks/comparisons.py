"""What the binary descriptors share: one bit for each pair of fields, set where the first is the brighter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, local, store
from tiepoint.compute.vector import LANES, splat
from tiepoint.core.errors import TiepointError
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.binary.receptive_fields import ReceptiveFields, map_fields
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.fitted import Fitted


@dataclass(frozen=True, eq=False)
class Comparisons:
    """A pattern of tests.

    Attributes:
        fields: where the image is read.
        pairs: (T, 2) indices of fields; T is a multiple of 32.
    """

    fields: ReceptiveFields
    pairs: np.ndarray

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, T / 8) uint8, with the first test in the lowest bit of the first byte."""
        offsets = self.pairs.astype(np.int32, order="C") * LANES

        def compare(samples: np.ndarray, _frames: np.ndarray, words: np.ndarray) -> None:
            _compare(samples, offsets, words)

        return map_fields(space, keypoints, self.fields, compare, len(offsets) // 32, np.int32).view(np.uint8)


class LearnedComparisons(Fitted):
    """Base of the descriptors whose recipe chooses pairs among fixed fields."""

    metric = "hamming"
    fields: ClassVar[ReceptiveFields]

    def check(self, tensors: dict[str, np.ndarray]) -> None:
        """Refuses pairs that name no field."""
        pairs, count = tensors["pairs"], len(self.fields.points)
        if pairs.dtype.kind not in "iu" or pairs.min() < 0 or pairs.max() >= count:
            raise TiepointError(f"their pairs must be whole numbers from 0 to {count - 1}")

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        return Comparisons(self.fields, self.fitted.tensors["pairs"]).describe(space, keypoints)


@kernel
def _compare(samples: np.ndarray, offsets: np.ndarray, words: np.ndarray) -> None:
    lanes = local(LANES, np.int32)
    for block in range(len(samples)):
        own = samples[block]
        for word in range(words.shape[1]):
            packed = splat(0)
            for test in range(32 * word + 31, 32 * word - 1, -1):
                first, second = load(own, item(offsets, 2 * test)), load(own, item(offsets, 2 * test + 1))
                packed = packed + packed - ((second - first) >> 31)
            store(lanes, 0, packed)
            for lane in range(LANES):
                words[block * LANES + lane, word] = lanes[lane]
