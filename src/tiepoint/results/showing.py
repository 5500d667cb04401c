"""The page and the notebook figure of any result. Each task's module registers its own on import."""

from collections.abc import Sequence
from typing import Any

import tiepoint.tasks.align.page
import tiepoint.tasks.stitching.page  # noqa: F401
from tiepoint.core.geometry import Geometry
from tiepoint.formats.access import PathLike, writing
from tiepoint.report.notebook import figure_of
from tiepoint.report.page.document import page_of
from tiepoint.report.page.pair import match_page

__all__ = ["figure_of", "write_page"]


def write_page(result: object, path: PathLike, images: Sequence[Any], cameras: Any) -> None:
    """Writes the report on a `Geometry`, or on the result of a task."""
    page = match_page(result, images, cameras) if isinstance(result, Geometry) else page_of(result, images)
    with writing(path) as file:
        file.write(page.html().encode(errors="replace"))  # a file's name need not be valid text
