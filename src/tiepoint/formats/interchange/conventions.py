"""What several other tools have in common: they ignore EXIF orientation, and want descriptors of length 1."""

from dataclasses import replace

import numpy as np

from tiepoint.catalogue.entries import DESCRIPTORS
from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.formats.image.exif import upright

SIFTS = ("sift", "rootsift")
SIFT_LENGTH = 512
# The descriptors whose bytes are counts. In any other of ours, values have signs, and `SIGNED_ZERO` is 0.
HISTOGRAMS = [name for name, entry in DESCRIPTORS.items() if entry.histogram]
SIGNED_ZERO = 64


def stored_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Width and height in the file, given those of the upright image; and the other way round."""
    return (size[1], size[0]) if orientation >= 5 else (size[0], size[1])


def stored_from_upright(size: tuple[int, int], orientation: int) -> np.ndarray:
    """The 3×3 matrix from pixels of the upright image, which has `size`, to pixels as its file holds them."""
    unit_square = upright(np.indices((2, 2))[::-1].transpose(1, 2, 0), orientation)
    origin, matrix = unit_square[0, 0], np.eye(3)
    matrix[:2, 0], matrix[:2, 1] = unit_square[0, 1] - origin, unit_square[1, 0] - origin
    matrix[:2, 2] = origin * np.subtract(stored_size(size, orientation), 1)
    return matrix


def as_stored(features: Features) -> Features:
    """The features in the pixels that the image's file holds."""
    if features.orientation == 1:
        return features
    if features.size is None:
        raise TiepointError("features with an EXIF orientation need their image's size")
    keypoints = moved(features.keypoints, stored_from_upright(features.size, features.orientation))
    size = stored_size(features.size, features.orientation)
    return replace(features, keypoints=keypoints, size=size, orientation=1)


def as_upright(features: Features, size: tuple[int, int], orientation: int) -> Features:
    """Another tool's features in the pixels of their upright image, which has `size`."""
    keypoints = moved(features.keypoints, np.linalg.inv(stored_from_upright(size, orientation)))
    return replace(features, keypoints=keypoints, size=size, orientation=orientation)


def moved(keypoints: Keypoints, matrix: np.ndarray) -> Keypoints:
    """Keypoints under a 3×3 affine map."""
    linear = matrix[:2, :2]
    return Keypoints(keypoints.xy @ linear.T + matrix[:2, 2], linear @ keypoints.frames, keypoints.scores)


def unit_vectors(features: Features) -> np.ndarray:
    """(N, D) float32 of length 1 with the same nearest neighbours. Each bit becomes a sign."""
    rows = features.descriptors
    if features.metric == "hamming":
        rows = (rows if rows.dtype == bool else np.unpackbits(rows, axis=1)) - 0.5
    elif rows.dtype == np.uint8 and features.descriptor.partition("@")[0] not in ("", *HISTOGRAMS):
        rows = rows - np.float32(SIGNED_ZERO)
    rows = rows.astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def sift_bytes(rows: np.ndarray) -> np.ndarray:
    """Histograms of any length as SIFT stores them."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.rint(rows * (SIFT_LENGTH / np.maximum(lengths, 1e-12))).clip(0, 255).astype(np.uint8)


def narrowed(rows: np.ndarray) -> np.ndarray:
    """Bytes if the numbers are whole and fit, since bytes are matched far faster; else float32."""
    with np.errstate(invalid="ignore"):
        small = rows.astype(np.uint8, copy=False)
    return small if (small == rows).all() else rows.astype(np.float32, copy=False)
