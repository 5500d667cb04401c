"""The block pipeline of Winder and Brown ("Learning local image descriptors", CVPR 2007).

A patch is smoothed, transformed into channels, pooled, and clipped and normalised in turn. The continuous
parameters of every combination of blocks come from `tiepoint train winder-brown`, which tunes them by
Powell's method. The default is the paper's winner: fourth-order quadrature filters in 25 Gaussians on rings.
The patch has 20 × 20 samples, for the paper's 64 × 64, and its smoothing is a level of the pyramid.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.keypoints import Keypoints
from tiepoint.descriptors.blocks import regions
from tiepoint.descriptors.blocks.gradients import direction_bins
from tiepoint.descriptors.blocks.pooling import Pooling
from tiepoint.descriptors.blocks.quadrature import quadrature
from tiepoint.descriptors.blocks.rows import byte_rows, normalised, rimmed_grid
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.fitted import Fitted
from tiepoint.roles import choice

TRANSFORMS = "quadrature", "gradient"
POOLINGS = "s4-25", "s4-17", "s3-25", "s3-16", "s3-9", "s2", "s1"
_SIDE, _RADIUS, _ROUNDS = 20, 12.0, 3


class Parameters(NamedTuple):
    """The continuous parameters of one combination of blocks.

    Attributes:
        blur, width: the σ of the smoothing and of the quadrature filters, in samples.
        clip: the most that an entry counts for, as a multiple of the entries' root mean square.
        outer: how far the outermost regions lie from the centre, as a share of the patch's half-width.
        inner: the radius of the first ring, as a share of `outer`.
        narrow, wide: the σ of a Gaussian region at the centre and at `outer`, as shares of the half-width.
    """

    blur: float
    width: float
    clip: float
    outer: float
    inner: float
    narrow: float
    wide: float


LOWEST = Parameters(0.3, 0.9, 0.8, 0.3, 0.15, 0.03, 0.05)
HIGHEST = Parameters(2.0, 1.5, 4.0, 0.95, 0.75, 0.3, 0.5)


@dataclass(frozen=True, kw_only=True)
class WinderBrown(Fitted):
    """A byte for each channel in each region: 400 by default.

    Attributes:
        transform: "quadrature", the rectified responses of even and odd filters in four directions (16
            channels); or "gradient", SIFT's direction bins (8).
        pooling: "s1", SIFT's 16 bilinear cells; "s2", GLOH's 17 polar cells; "s3-9", "s3-16" or "s3-25",
            Gaussians on a grid; "s4-17" or "s4-25", Gaussians on rings.
    """

    recipe = "winder-brown"
    shapes: ClassVar = {
        f"{transform} {pooling}": (len(LOWEST),) for transform in TRANSFORMS for pooling in POOLINGS
    }
    ratio = 0.88
    transform: str = choice("quadrature", TRANSFORMS)
    pooling: str = choice("s4-25", POOLINGS)

    def check(self, tensors: dict[str, np.ndarray]) -> None:
        """Every parameter must be within the bounds of the search."""
        for name in self.shapes:
            if (tensors[name] < LOWEST).any() or (tensors[name] > HIGHEST).any():
                raise TiepointError(f"a parameter of {name!r} is out of range")

    def describe(self, space: PreparedImage, keypoints: Keypoints) -> np.ndarray:
        tuned = Parameters(*self.fitted.tensors[f"{self.transform} {self.pooling}"].tolist())
        return pipeline(self.transform, self.pooling, tuned)(space, keypoints)


@functools.lru_cache(8)
def pipeline(transform: str, pooling: str, parameters: Parameters) -> Callable[..., np.ndarray]:
    """The `describe` of one combination of blocks."""
    channels = quadrature(parameters.width) if transform == "quadrature" else direction_bins(8)
    grid = rimmed_grid(_SIDE, _RADIUS, parameters.blur, channels.rim)
    pool = Pooling(channels, _weights(pooling, parameters))

    def vectors(patches: np.ndarray) -> np.ndarray:
        return normalised(pool(patches), clip=parameters.clip / pool.width**0.5, rounds=_ROUNDS)

    return lambda space, keypoints: byte_rows(space, keypoints, [grid], vectors, pool.width)


def used_parameters(transform: str, pooling: str) -> list[str]:
    """The parameters that make a difference to a combination."""
    own = {"s1": [], "s2": ["inner"], "s3": ["narrow", "wide"], "s4": ["inner", "narrow", "wide"]}
    return ["blur", *(["width"] if transform == "quadrature" else []), "clip", "outer", *own[pooling[:2]]]


def _weights(pooling: str, parameters: Parameters) -> np.ndarray:
    kind, _, count = pooling.partition("-")
    outer, first = parameters.outer, parameters.inner * parameters.outer
    if kind == "s1":
        return regions.bilinear_cells(_SIDE, 4, outer / 1.5)
    if kind == "s2":
        cells = regions.polar_cells(_SIDE, first, outer, 2 * outer - first)
        return cells / np.maximum(cells.sum((1, 2), keepdims=True), 1)
    if kind == "s3":
        across = round(int(count) ** 0.5)
        centres = regions.grid_centres(across, 2 * outer / (across - 1))
    else:
        rings = int(count) // 8
        centres = regions.ring_centres(np.geomspace(first, outer, rings), [8] * rings, staggered=True)
    sigmas = np.interp(abs(centres), [0, outer], [parameters.narrow, parameters.wide])
    return regions.gaussians(_SIDE, centres, sigmas)
