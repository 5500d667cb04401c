"""Choosing the page for a result."""

from collections.abc import Sequence
from typing import Any

from tiepoint.core.errors import TiepointError
from tiepoint.core.geometry import Geometry
from tiepoint.formats.access import PathLike, writing
from tiepoint.report.page.document import Page


def write_page(result: object, path: PathLike, images: Sequence[Any], cameras: Any) -> None:
    """Writes the report on a `Geometry`, an `Alignment` or a `Panorama`."""
    text = _page(result, images, cameras).html()
    with writing(path) as file:
        file.write(text.encode(errors="replace"))  # a file's name need not be valid text


def _page(result: object, images: Sequence[Any], cameras: Any) -> Page:
    """Each task is imported only if the result may be its own."""

    def given(count: int, form: str) -> Sequence[Any]:
        if len(images) != count:
            raise TiepointError(
                f"a report needs the {count} images that the result came from: pass images={form}"
            )
        return images

    if isinstance(result, Geometry):
        from tiepoint.report.page.pair import match_page

        return match_page(result, given(2, "(a, b)"), cameras)
    from tiepoint.tasks.stitching.panorama import Panorama

    if isinstance(result, Panorama):
        from tiepoint.report.page.panorama import panorama_page

        return panorama_page(result, given(len(result.names), "[...]"))
    from tiepoint.tasks.align.alignment import Alignment

    if isinstance(result, Alignment):
        from tiepoint.report.page.alignment import alignment_page

        return alignment_page(result, *given(2, "(moving, reference)"))
    raise TiepointError(f"a report is for the result of match, align or stitch, not {type(result).__name__}")
