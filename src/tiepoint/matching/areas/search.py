"""The search for rotation, scale and shift by areas, when no keypoints have given a start.

Thumbnails are correlated by FFT at every pose of a grid. The finer a thumbnail, the more poses it needs, so
finer ones are tried only near upright, as most pairs of two sensors or two dates are.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiepoint.compute.vector import LANES
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.sampler import frame_blocks, from_blocks
from tiepoint.matching.areas.channels import AreaImage, ImagePair, tile_centres
from tiepoint.matching.areas.shifts import shift_surface, take_peak


class Stage(NamedTuple):
    """A grid of poses, to whose angles `turns` add right angles, and the side of the FFT that judges them."""

    side: int
    angles: np.ndarray
    scales: np.ndarray
    turns: tuple[int, ...]
    kept: int


_SHIFT_SAMPLES = 200
_STAGES = (
    Stage(128, np.radians(np.arange(-9, 10, 3)), 1.05 ** np.arange(-2, 3), (0,), 2),
    Stage(64, np.radians(np.arange(-42, 48, 6)), 1.12 ** np.arange(-4, 5), (0, 1, 2, 3), 4),
)
_FILL = 0.66  # of the FFT's side; the rest keeps shifts from wrapping
_SAME = 0.08  # of the image; nearer poses are one


def search_areas(images: ImagePair) -> Iterator[list[np.ndarray]]:
    """Likely matrices from a to b, in rounds of rising cost."""
    yield search_shifts(images)
    for stage in _STAGES:
        yield _search_poses(images, stage, 1.0)
    ratio = math.sqrt(math.prod(images[1].size) / math.prod(images[0].size))
    if not _STAGES[-1].scales[0] < ratio < _STAGES[-1].scales[-1]:  # the same field at another resolution
        yield _search_poses(images, _STAGES[-1], ratio)


def search_shifts(images: ImagePair) -> list[np.ndarray]:
    """The best translations of the whole images and, if they are faint, of their middles in finer detail."""
    sizes, finest, found = np.array([image.size for image in images]), images[0].finest, []
    coarse = max(math.sqrt(sizes.max(0).prod()) / _SHIFT_SAMPLES, finest)
    for spacing in (coarse, max(coarse / 4, finest))[: 1 + (images[0].faint and coarse > 1.5 * finest)]:
        counts = np.minimum(np.ceil(sizes / spacing), np.ceil(sizes.max(0) / coarse)).astype(int)
        corners = (sizes - counts * spacing + spacing - 1) / 2
        greys = []
        for image, (width, height), corner in zip(images, counts, corners, strict=True):
            tiles = tile_centres((height, width))
            places = Keypoints.from_points(corner + tiles.xy * spacing, scales=spacing)
            greys.append(image.resampled(places, (height, width)))
        surface = shift_surface(greys[0], greys[1], 2.0, faint=images[0].faint)
        for _ in range(1 if images[0].faint else 2):  # the first may be that of dust
            x, y = corners[1] - corners[0] + take_peak(surface, 4) * spacing
            found.append(np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]))
    return found


def _search_poses(images: ImagePair, stage: Stage, scale: float) -> list[np.ndarray]:
    """The best similarities from a to b, around a scale."""
    from scipy import fft

    side, sizes = stage.side, np.array([image.size for image in images], float)
    centres, extents = (sizes - 1) / 2, sizes * [[scale], [1]]
    # A cell is 2 × 2 samples, in pixels of b. Elongated images may fill the FFT along one side.
    cell = max(np.sqrt(extents.prod(1)).max() / (_FILL * side), extents.max() / side, 1.0, scale)
    poses = np.array([(angle, scale * zoom) for zoom in stage.scales for angle in stage.angles])
    reach = min(side, math.ceil(extents[0].max() * 1.15 / cell))
    moving = Keypoints.from_points(
        np.tile(centres[0], (len(poses), 1)), scales=cell / 2 / poses[:, 1], angles=-poses[:, 0]
    )
    turned = Keypoints.from_points(
        np.tile(centres[1], (len(stage.turns), 1)),
        scales=cell / 2,
        angles=np.multiply(stage.turns, np.pi / 2),
    )
    width = min(side, math.ceil(extents[1].max() / cell))
    fixed = fft.fft2(next(_thumbnails(images[1], turned, width)), (side, side))
    scores, places = [], []
    for thumbnails in _thumbnails(images[0], moving, reach):
        products = fft.fft2(thumbnails, (side, side)).conj()[:, None] * fixed
        surfaces = np.ascontiguousarray(fft.ifft2(products, overwrite_x=True).real).reshape(-1, side * side)
        places.append(best := surfaces.argmax(1))
        scores.append(surfaces[np.arange(len(best)), best])
    peaks = np.concatenate(places)
    found: list[np.ndarray] = []
    corners = np.c_[sizes[0] * [[0, 0], [1, 0], [0, 1], [1, 1]], np.ones(4)].T
    for index in np.argsort(-np.concatenate(scores), kind="stable")[: 10 * stage.kept]:
        pose, turn = divmod(index, len(fixed))
        shift = (
            np.array(divmod(peaks[index], side))[::-1] + (reach - width) / 2 + side / 2
        ) % side - side / 2
        linear = turned.frames[turn] @ np.linalg.inv(moving.frames[pose])
        offset = centres[1] + turned.frames[turn] @ (2 * shift) - linear @ centres[0]
        matrix = np.vstack([np.c_[linear, offset], [0, 0, 1]])
        if all(abs((matrix - other) @ corners).max() > _SAME * extents[0].max() for other in found):
            found.append(matrix)
    return found[: stage.kept]


def _thumbnails(image: AreaImage, poses: Keypoints, cells: int) -> Iterator[np.ndarray]:
    """Batches of (N, cells, cells) unsigned channels as complex numbers, with no mean and unit energy."""
    for start in range(0, len(poses), LANES):
        batch = poses[start : start + LANES]
        channels = image.block_channels(frame_blocks(batch), 2 * cells, "thumbnails")[0]
        rows = channels[0, :2].reshape(2, cells, 2, -1).sum(2).reshape(2, cells, cells, 2, LANES)
        pooled = from_blocks(
            (rows[..., 0, :] + rows[..., 1, :]).transpose(1, 2, 0, 3).reshape(1, -1, LANES), len(batch)
        )
        values = np.ascontiguousarray(pooled).view(np.complex64)
        known = values != 0
        values -= known * (values.sum(1) / (known.sum(1, dtype=np.float32) + 1))[:, None]
        values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-9
        yield values.reshape(-1, cells, cells)
