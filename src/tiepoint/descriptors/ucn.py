"""UCN (Choy, Gwak, Savarese and Chandraker, "Universal correspondence network", 2016).

A fully convolutional network describes every place of an image, with a spatial transformer at each. Ours is a
small network trained from nothing, where the paper's starts from GoogLeNet.
"""

from dataclasses import dataclass

from tiepoint.formats.access import PathLike
from tiepoint.networks.runtime.tiling import DenseDescriptor


@dataclass(frozen=True, kw_only=True)
class Ucn(DenseDescriptor):
    """Dense features, read at any keypoints. It works at one scale, and near upright."""

    role = "dense"
    weights: PathLike = "ucn"
