"""The fixed layer of two images: the detail that is the same in both, at the same pixels.

It may be a scene before a camera that stood still. Or it is the instrument's: dust, a grid, a label, a bar or
a gap in the data. Which of the two, only the rest of the images can tell.
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.matching.areas.channels import ImagePair, dense_channels
from tiepoint.matching.areas.overlap import CommonArea, Lattice

_GLANCE = Lattice(224, 16, 16)
_EXACT, _CLEAR, _FEWEST = 0.3, 0.25, 3  # samples, a peak and a count, of blocks that suggest a fixed layer
_SAMPLES = 512**2
_WINDOW = 5
_SAME, _OTHER = 0.12, 0.5  # how near to 1, and to 0, the gradients' local correlation is
_NOISES, _FAINTEST = 3.0, 0.003  # what detail exceeds: times the quietest places' change, and of the range
_COARSER, _LASTING = 8, 0.18  # in samples so much wider, noise keeps less of its energy, even after a codec
# Smooth things and lines of text are the same after a shift too, and the layer must be so many times that.
_NEARBY = ((3, 2), 2.5), ((0, 3), 1.2), ((3, 0), 1.2)


class FixedLayer(NamedTuple):
    """Two (H, W) masks over a copy of the images, which has a sample for every `spacing` pixels."""

    fixed: np.ndarray
    changed: np.ndarray
    spacing: float

    @property
    def share(self) -> float:
        """Of the detail, the part that is fixed."""
        return float(self.fixed.sum() / (self.fixed.sum() + self.changed.sum()))


def has_fixed_blocks(images: ImagePair) -> bool:
    """Whether some blocks are exactly at rest, which is quick to tell."""
    if not (common := CommonArea.of(images, np.eye(3))):
        return False
    blocks = common.blocks(_GLANCE)
    return bool(((blocks.distances < _EXACT) & (blocks.peaks > _CLEAR)).sum() >= _FEWEST)


def find_fixed_layer(images: ImagePair) -> FixedLayer | None:
    """The fixed layer of two images of one size, if they have one."""
    spacing = max(math.sqrt(math.prod(images[0].size) / _SAMPLES), 1)
    greys = [image.thumbnail(spacing) for image in images]
    a, b = (dense_channels(grey)[2:] for grey in greys)
    slopes = [np.nan_to_num(np.gradient(grey)) for grey in greys]
    change = _local(slopes[0] - slopes[1])
    noise = _quietest(change) if _is_noise(images, spacing, slopes[0] - slopes[1]) else 0
    strengths, least = [_local(slope) for slope in slopes], max(_NOISES**2 * noise / 2, _FAINTEST**2)
    energy_a, energy_b = _local(a), _local(b)

    def unlike(shift: tuple[int, int]) -> np.ndarray:
        moved, energy = np.roll(b, shift, (1, 2)), np.roll(energy_b, shift, (0, 1))
        return (_local(a - moved) + 1e-3) / (energy_a + energy + 1e-3)

    in_both, in_either, here = (
        np.minimum(*strengths) > least / 2,
        np.maximum(*strengths) > least,
        unlike((0, 0)),
    )
    fixed = in_both & (here < _SAME)
    if any(fixed.sum() <= more * np.count_nonzero(in_both & (unlike(by) < _SAME)) for by, more in _NEARBY):
        return None
    return FixedLayer(fixed, in_either & (abs(here - 1) < _OTHER) & (change > least), spacing)


def _is_noise(images: ImagePair, spacing: float, change: np.ndarray) -> bool:
    """Whether the quietest change of the gradients averages away, as that of an even texture does not."""
    from scipy import ndimage

    difference = images[0].thumbnail(_COARSER * spacing) - images[1].thumbnail(_COARSER * spacing)
    if min(difference.shape) < 2 * _WINDOW:
        return True
    fine, coarse = (
        _quietest(_local(x - ndimage.uniform_filter(x, (1, _WINDOW, _WINDOW))))  # without a change of light
        for x in (change, np.nan_to_num(np.gradient(difference)))
    )
    return coarse <= _LASTING * fine


def _quietest(change: np.ndarray) -> float:
    """A low quantile of the change, where there is any."""
    return float(np.quantile(moved, 0.1)) if (moved := change[::3, ::3][change[::3, ::3] > 1e-12]).size else 0


def _local(vectors: np.ndarray) -> np.ndarray:
    """The mean square of (2, H, W) vectors around each sample."""
    from scipy import ndimage

    return ndimage.uniform_filter(vectors[0] ** 2 + vectors[1] ** 2, _WINDOW)
