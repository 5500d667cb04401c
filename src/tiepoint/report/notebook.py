"""How results show themselves in a notebook: a picture, with the result's own words under it."""

from typing import Any

import numpy as np
import PIL.Image

from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.image import Image
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.values import Value
from tiepoint.report.keypoints import draw_keypoints
from tiepoint.report.matches import draw_matches
from tiepoint.report.page.document import tag
from tiepoint.report.preview import Preview, data_address
from tiepoint.report.words import summary

_LONGEST = 1400


def display(result: Value) -> str | None:
    """HTML that needs no script, or `None` for a result whose text says it all."""
    if (shown := _picture_and_words(result)) is None:
        return None
    pixels, words = shown
    parts = [tag("pre", words)]
    if pixels is not None:
        picture: PIL.Image.Image = Preview.of(pixels, _LONGEST).picture
        parts.insert(
            0,
            tag("img", src=data_address(picture), alt=repr(result), style="max-width:100%;max-height:560px"),
        )
    return str(tag("div", *parts)).encode(errors="replace").decode()  # a file's name need not be valid text


def _picture_and_words(result: Value) -> tuple[np.ndarray | Image | None, str] | None:
    if isinstance(result, Image):
        return result, repr(result)
    if isinstance(result, (Features, Keypoints)):
        return draw_keypoints(result, result) if len(result) else None, repr(result)
    if isinstance(result, Geometry):
        a = result.keypoints_a or Keypoints.from_points(result.points_a)
        b = result.keypoints_b or Keypoints.from_points(result.points_b)
        return draw_matches(a, b, result) if result else None, summary(result)
    from tiepoint.tasks.align.alignment import Alignment
    from tiepoint.tasks.stitching.panorama import Panorama

    if isinstance(result, Panorama):
        left_out = [f"  left out {name!r}: {reason}" for name, reason in result.left_out.items()]
        return result.picture, "\n".join([repr(result), *left_out])
    if isinstance(result, Alignment):
        words = summary(result.geometries[0]) if result and len(result.geometries) == 1 else repr(result)
        return _first_plane(result.image, result.transform), words
    return None


def _first_plane(pixels: np.ndarray | None, grid: Any) -> Image | None:
    """An array does not say whether its last channel is alpha, so none is taken as that."""
    if pixels is None or grid is None:
        return None
    while pixels.ndim > 3 or pixels.shape[:2] != grid.size[::-1]:
        pixels = pixels[0]
    return Image(pixels, alpha=False)
