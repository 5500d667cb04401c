"""Choosing the page for a result."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

from tiepoint.core.errors import TiepointError
from tiepoint.core.geometry import Geometry
from tiepoint.formats.access import PathLike, writing
from tiepoint.report.page.document import Page, check_images
from tiepoint.report.page.pair import match_page


@singledispatch
def page_of(result: object, images: Sequence[Any]) -> Page:
    """The report on a task's result, from the images that it came from."""
    raise TiepointError(f"a report is for the result of match, align or stitch, not {type(result).__name__}")


def write_page(result: object, path: PathLike, images: Sequence[Any], cameras: Any) -> None:
    """Writes the report on a `Geometry`, or on the result of a task."""
    if isinstance(result, Geometry):
        check_images(images, 2, "(a, b)")
        page = match_page(result, images, cameras)
    else:
        page = page_of(result, images)
    with writing(path) as file:
        file.write(page.html().encode(errors="replace"))  # a file's name need not be valid text
