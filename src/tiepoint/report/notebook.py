"""How results show themselves in a notebook: a picture, with the result's own words under it."""

from functools import singledispatch

from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.image import Image, ImageLike
from tiepoint.core.keypoints import Keypoints
from tiepoint.report.keypoints import draw_keypoints
from tiepoint.report.matches import draw_matches
from tiepoint.report.page.document import tag
from tiepoint.report.preview import Preview, data_address
from tiepoint.report.words import summary

_LONGEST = 1400
_STYLE = "max-width:100%;max-height:560px"


@singledispatch
def figure_of(result: object) -> str | None:
    """The HTML for a result, or `None` if its text says it all."""
    return None


@figure_of.register
def _image_figure(result: Image) -> str:
    return figure(result, repr(result))


@figure_of.register
def _keypoints_figure(result: Features | Keypoints) -> str:
    return figure(draw_keypoints(result, result) if len(result) else None, repr(result))


@figure_of.register
def _geometry_figure(result: Geometry) -> str:
    a = result.keypoints_a or Keypoints.from_points(result.points_a)
    b = result.keypoints_b or Keypoints.from_points(result.points_b)
    return figure(draw_matches(a, b, result) if result else None, summary(result))


def figure(image: ImageLike | None, words: str) -> str:
    """HTML that needs no script."""
    parts = [tag("pre", words)]
    if image is not None:
        address = data_address(Preview.of(image, _LONGEST).picture)
        parts.insert(0, tag("img", src=address, alt="", style=_STYLE))
    return tag("div", *parts).encode(errors="replace").decode()  # a file's name need not be valid text
