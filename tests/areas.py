"""Images for the tests of area matching."""

import numpy as np

import tiepoint as tp
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.matching.areas.channels import AreaImage


def area_pair(a, b, masks=(None, None)):
    return tuple(AreaImage(PreparedImage(tp.Image(x)), mask) for x, mask in zip((a, b), masks, strict=True))


def other_sensor(image):
    """Tones that rise and fall twice, so that half of the edges change their sign."""
    return np.cos(9 * (image - image.min()) / np.ptp(image)).astype(np.float32)


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])
