"""Choosing the page for a result."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from tiepoint.core.errors import TiepointError
from tiepoint.core.geometry import Geometry
from tiepoint.formats.access import PathLike, writing
from tiepoint.report.page.document import Page, check_images
from tiepoint.report.page.pair import match_page


@runtime_checkable
class Reportable(Protocol):
    """The result of a task, which lays out its own page from the images that it came from."""

    def _page(self, images: Sequence[Any]) -> Page: ...


def write_page(result: object, path: PathLike, images: Sequence[Any], cameras: Any) -> None:
    """Writes the report on a `Geometry`, or on the result of a task."""
    if isinstance(result, Geometry):
        check_images(images, 2, "(a, b)")
        page = match_page(result, images, cameras)
    elif isinstance(result, Reportable):
        page = result._page(images)
    else:
        raise TiepointError(
            f"a report is for the result of match, align or stitch, not {type(result).__name__}"
        )
    with writing(path) as file:
        file.write(page.html().encode(errors="replace"))  # a file's name need not be valid text
