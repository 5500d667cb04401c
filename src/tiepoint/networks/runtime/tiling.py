"""Fully convolutional networks on images of any size, in bounded memory."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import round_up
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.intensity import intensity
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.running import infer_each
from tiepoint.networks.runtime.trained import Trained, TrainedNetwork
from tiepoint.roles import Descriptor

TILE = 768  # pixels, on each side, that a network answers for at once
_Cut = tuple[tuple[int, int], tuple[int, int]]  # along one axis, what a tile sees and what it answers for


class DenseDescriptor(Trained, Descriptor):
    """Base of the descriptors that are read from a network's last map. Frames mean nothing to them."""

    upright_only = True

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        """(N, D) float32 of length 1."""
        cells = space.derived(maps_of, self.model)[-1]
        return unit(read_out(cells, self._places(keypoints.xy, cells), self.model.network.cell))

    def _places(self, xy: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return xy


def maps_of(space: PreparedImage, model: TrainedNetwork) -> list[np.ndarray]:
    """`dense_maps` of the intensity, for a network that states its `reach` and `stride`."""
    return dense_maps(model.network, space.grey, reach=model.network.reach, stride=model.network.stride)


def unit(rows: np.ndarray) -> np.ndarray:
    """Vectors along the last axis at length 1, or 0 where they were."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def colours(image: Image) -> np.ndarray:
    """(3, H, W) float32: red, green and blue, each spanning 0 to 1; or else the intensity three times."""
    if image.bands in (3, 4) and image.band is None:
        return np.stack([intensity(replace(image, band=band))[0] for band in range(3)])
    return np.repeat(intensity(image)[0][None], 3, 0)


def dense_maps(
    network: Callable[[Any], Any], image: np.ndarray, *, reach: int, stride: int = 1, tile: int = TILE
) -> list[np.ndarray]:
    """A network's outputs for a whole (H, W) or (C, H, W) image, computed tile by tile.

    Args:
        network: turns a (1, C, h, w) tensor into one (1, D, h / s, w / s) tensor or a tuple of them.
        reach: how many pixels an output sees beyond its own. Tiles overlap by it, so joins leave no trace.
        stride: the coarsest s. The last row and column are repeated up to a multiple of it.

    Returns:
        For each output, (⌈H / s⌉, ⌈W / s⌉, D) float32.
    """
    planes = image.reshape(-1, *image.shape[-2:])
    height, width = planes.shape[1:]
    maps: dict[int, np.ndarray] = {}

    def fill(cut: tuple[_Cut, _Cut]) -> None:
        import torch

        (rows, top), (columns, left) = cut
        part = planes[:, rows[0] : rows[1], columns[0] : columns[1]].astype(np.float32)
        part = np.pad(part, [(0, 0), *((0, -length % stride) for length in part.shape[1:])], "edge")
        outputs = network(torch.from_numpy(part)[None].contiguous(memory_format=torch.channels_last))
        for k, output in enumerate(outputs if isinstance(outputs, tuple) else [outputs]):
            step = part.shape[1] // output.shape[2]
            shape = -(-height // step), -(-width // step), output.shape[1]
            whole = maps.setdefault(k, np.empty(shape, np.float32))  # the first tile's, whichever that is
            target = whole[top[0] // step : -(-top[1] // step), left[0] // step : -(-left[1] // step)]
            y, x = (top[0] - rows[0]) // step, (left[0] - columns[0]) // step
            target[:] = output[0].permute(1, 2, 0)[y : y + len(target), x : x + target.shape[1]].numpy()

    infer_each(fill, list(product(_cuts(height, reach, stride, tile), _cuts(width, reach, stride, tile))))
    return list(maps.values())


def read_out(cells: np.ndarray, xy: np.ndarray, stride: float) -> np.ndarray:
    """(N, D): an (h, w, D) map, interpolated at pixel positions. Beyond its outer cells it is constant."""
    last = np.array(cells.shape[1::-1]) - 1
    at = np.clip((xy.astype(np.float64) + 0.5) / stride - 0.5, 0, last)
    low = at.astype(np.intp)
    (x0, y0), (x1, y1) = low.T, np.minimum(low + 1, last).T
    right, down = (at - low).astype(np.float32).T[..., None]
    upper, lower = (cells[y, x0] * (1 - right) + cells[y, x1] * right for y in (y0, y1))
    return upper * (1 - down) + lower * down


def _cuts(length: int, reach: int, stride: int, tile: int) -> list[_Cut]:
    margin = round_up(reach, stride)
    pieces = max(-(-(length - 2 * margin) // tile), 1)
    spans = threads.spans(length, round_up(-(-length // pieces), stride))
    return [((max(start - margin, 0), min(stop + margin, length)), (start, stop)) for start, stop in spans]
