"""tienet: a small convolutional descriptor that runs in 8-bit integers, with no PyTorch.

The weights file gives the layers and the patch that they expect. The output is scaled to length 180 around
64 and stored in seven bits, which the fastest nearest-neighbour search needs.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.compute.layers import IntegerNetwork, Layer
from tiepoint.compute.memory import load, store
from tiepoint.compute.vector import LANES, splat, to_int, vmax, vmin, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.formats.weights import SHIPPED, read_weights
from tiepoint.imaging.sampler import Grid, map_patches
from tiepoint.imaging.scale_space import ScaleSpace

LENGTH, CENTRE = 180, 64


@dataclass(frozen=True, kw_only=True)
class Tienet:
    """128 learned bytes.

    Attributes:
        weights: a file of integer layers; the default is the one that ships.
    """

    name: ClassVar[str] = "tienet"
    metric: ClassVar[str] = "l2"
    ratio: ClassVar[float] = 0.9
    weights: Path = SHIPPED / "tienet.safetensors"

    def describe(self, space: ScaleSpace, keypoints: Keypoints) -> np.ndarray:
        """(N, 128) uint8, each from 0 to 127."""
        network, grids = _load(self.weights)

        def words_of(patches: np.ndarray) -> np.ndarray:
            words = np.empty((len(patches), network.outputs // 4, LANES), np.int32)
            _to_bytes(network(patches), words)
            return words

        return map_patches(space.pyramid, keypoints, grids, words_of, network.outputs // 4, np.int32).view(
            np.uint8
        )


@functools.lru_cache(8)
def _load(path: Path) -> tuple[IntegerNetwork, list[Grid]]:
    weights = read_weights(path)
    record, tensors = weights.record, weights.tensors
    layers = [
        Layer(*(tensors[f"layers.{index}.{part}"] for part in ("weight", "scale", "bias")), stride, padding)
        for index, (stride, padding) in enumerate(zip(record["strides"], record["paddings"], strict=True))
    ]
    return IntegerNetwork(layers, record["side"]), [Grid.square(record["side"], r) for r in record["radii"]]


@kernel
def _to_bytes(vectors: np.ndarray, words: np.ndarray) -> None:
    for block in range(len(vectors)):
        vector, squares = vectors[block], splat(1e-20)
        for k in range(0, vector.size, LANES):
            squares += load(vector, k) * load(vector, k)
        gain = LENGTH / vsqrt(squares)
        for word in range(words.shape[1]):
            packed = splat(0)
            for byte in range(4):
                value = load(vector, (4 * word + byte) * LANES) * gain + (CENTRE + 0.5)
                packed |= to_int(vmin(vmax(value, 0), 127)) << 8 * byte
            store(words[block], word * LANES, packed)
