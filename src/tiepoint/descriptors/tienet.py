"""tienet: the default descriptor, a small convolutional network that runs in 8-bit integers."""

from dataclasses import dataclass

from tiepoint.descriptors.learned import LearnedDescriptor
from tiepoint.formats.access import PathLike


@dataclass(frozen=True, kw_only=True)
class Tienet(LearnedDescriptor):
    """128 learned bytes, with no PyTorch.

    Attributes:
        weights: "tienet", "tienet-large", or a file from `tiepoint train`.
    """

    weights: PathLike = "tienet"
