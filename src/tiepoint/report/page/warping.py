"""A preview on another image's grid."""

from collections.abc import Callable, Sequence

import numpy as np
import PIL.Image

from tiepoint.imaging.warping.remap import remap
from tiepoint.report.preview import Preview

_MESH = 4  # pixels between the places where the mapping is computed


def warped(
    preview: Preview,
    mapping: Callable[[np.ndarray, np.ndarray], np.ndarray],
    box: Sequence[float],
    shown: tuple[int, int],
) -> PIL.Image.Image:
    """An RGBA picture of size `shown` for a `box` of left, top, width and height on the other grid.

    `mapping(columns, rows)` gives the (2, rows, columns) pixels of the preview's image there, or NaN.
    """
    # The mesh has a node beyond each edge, so that enlarging it never has to extrapolate.
    nodes = [np.arange(-1, length // _MESH + 2) + 0.5 for length in shown]
    columns, rows = (box[k] + nodes[k] * _MESH * box[k + 2] / shown[k] - 0.5 for k in (0, 1))
    mesh = preview.place(np.moveaxis(mapping(columns, rows), 0, 2)).astype(np.float32)
    inner = 1, 1, 1 + shown[0] / _MESH, 1 + shown[1] / _MESH
    x, y = (
        np.array(PIL.Image.fromarray(mesh[..., k]).resize(shown, PIL.Image.Resampling.BILINEAR, inner))
        for k in (0, 1)
    )
    pixels, covered = remap(np.asarray(preview.picture), x, y, alpha=preview.picture.mode == "RGBA")
    picture = PIL.Image.fromarray(pixels)
    if picture.mode != "RGBA":
        picture.putalpha(PIL.Image.fromarray(covered * np.uint8(255)))
    return picture.convert("RGBA") if picture.mode == "LA" else picture
