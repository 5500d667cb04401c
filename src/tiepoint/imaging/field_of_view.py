"""The field of view: what lies inside an aperture, a letterbox or the corners of a rotated scan.

Such a surround is blank, lies in the corners, and leaves a convex region. Any two such rims can be laid on
each other, so they prove nothing.
"""

import numpy as np

_BLANK = 0.04  # of the image's range
_CONVEX = 0.96  # of its convex hull; an object's outline has more to say, and stays
_LEAST_SURROUND, _LEAST_FIELD = 0.02, 0.1  # of the image
_RIM = 0.025  # of the field's side, by which it is shrunk
_NORMALS = np.array([np.cos(_angles := np.arange(32) * np.pi / 16), np.sin(_angles)])


def field_of_view(thumbnail: np.ndarray, spacing: float, size: tuple[int, int]) -> np.ndarray | None:
    """(H, W) bool, from a copy that has a sample for every `spacing` pixels; or `None` without a rim."""
    from scipy import ndimage

    corners = thumbnail[[0, 0, -1, -1], [0, -1, 0, -1]]
    ground = np.median(corners)
    if not (abs(ground - 0.5) > 0.4 and (abs(corners - ground) < _BLANK).sum() >= 3):
        return None
    labels, count = ndimage.label(ndimage.binary_fill_holes(abs(thumbnail - ground) > _BLANK))
    field = labels == np.bincount(labels.ravel(), minlength=2)[1:].argmax() + 1
    if not (count and _LEAST_FIELD < field.mean() < 1 - _LEAST_SURROUND):
        return None
    outline = np.argwhere(field & ~ndimage.binary_erosion(field))[:, ::-1]
    reaches = (outline @ _NORMALS).max(0)
    if field.sum() < _CONVEX * _polygon(reaches, field.shape[::-1]).sum():
        return None
    # Where the field is cut off by the image's own edge, there is no rim.
    last = np.array(field.shape[::-1]) - 1
    cut = reaches >= (_NORMALS.clip(0).T @ last) - 0.5
    reaches = np.where(cut, np.inf, reaches - 1 - _RIM * np.sqrt(field.sum()))
    return _polygon((reaches + 0.5 * _NORMALS.sum(0)) * spacing, size)


def _polygon(reaches: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The pixels that lie no further along any of the `_NORMALS` than its reach."""
    (nx, ny), y, x = _NORMALS, np.arange(size[1])[:, None], np.arange(size[0])
    limits = (reaches + 1e-6 - ny * y) / np.where(abs(nx) < 1e-9, 1e-9, nx)
    left = limits.max(1, where=nx <= -1e-9, initial=-np.inf, keepdims=True)
    return (x >= left) & (x <= limits.min(1, where=nx > -1e-9, initial=np.inf, keepdims=True))
