"""Saving a result in the format that a file's extension names."""

import os
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.image import ImageLike
from tiepoint.formats.access import PathLike, check_output, suffix_of
from tiepoint.formats.image.kinds import PICTURE_SUFFIXES
from tiepoint.formats.image.opening import file_of
from tiepoint.formats.image.writing import write_picture

if TYPE_CHECKING:
    from tiepoint.report.page.writing import Reportable

# By name, so that checking an extension, or writing one format, does not import them all.
_WRITERS = {
    ".npz": "tiepoint.formats.results.archive:write_archive",
    ".json": "tiepoint.formats.results.records:write_json",
    ".csv": "tiepoint.formats.results.records:write_csv",
    ".key": "tiepoint.formats.regions:write_lowe",
    ".oxford": "tiepoint.formats.regions:write_oxford",
}
PAGE = ".html"
SUFFIXES = (*PICTURE_SUFFIXES, *_WRITERS)


def save(
    result: "Features | Geometry | Reportable | np.ndarray",
    path: PathLike,
    *,
    images: ImageLike | Sequence[ImageLike | Features | int] = (),
    cameras: Any = None,
) -> None:
    """Writes a result as .npz (which `load` reads back), .json or .csv, or draws it as .png or .jpg.

    A .html file is a report on a `Geometry`, an alignment or a panorama: one page that needs no other file.
    `Features` can also go to Lowe's .key or to .oxford. The file appears whole or not at all.

    Args:
        result: `Features`, a `Geometry`, or a picture from `draw_matches` or `draw_keypoints`.
        images: those that the result came from, in the same order. They are never overwritten.
        cameras: those that `match` was given, so that a report measures residuals as it did.
    """
    sources: list[Any] = list(images) if isinstance(images, (tuple, list)) else [images]
    files = list(map(file_of, sources))
    if isinstance(path, (str, os.PathLike)) and suffix_of(path) == PAGE:
        from tiepoint.report.page.writing import write_page

        check_output(path, (PAGE,), files)
        write_page(result, path, sources, cameras)
        return
    if not isinstance(result, (Features, Geometry, np.ndarray)):
        raise TiepointError(
            f"only Features, a Geometry or a picture can be saved, not {type(result).__name__}; "
            f"an alignment or a panorama can have a {PAGE} report"
        )
    check_output(path, PICTURE_SUFFIXES if isinstance(result, np.ndarray) else SUFFIXES, files)
    if isinstance(result, np.ndarray):
        write_picture(result, path)
    elif suffix_of(path) in _WRITERS:
        resolve_name(_WRITERS[suffix_of(path)])(result, path)
    elif isinstance(result, Features) and len(sources) == 1:
        from tiepoint.report.keypoints import draw_keypoints

        write_picture(draw_keypoints(sources[0], result), path)
    elif isinstance(result, Geometry) and len(sources) == 2:
        from tiepoint.report.matches import draw_matches

        write_picture(draw_matches(sources[0], sources[1], result), path)
    else:
        wanted = "images=image" if isinstance(result, Features) else "images=(a, b)"
        raise TiepointError(f"a picture needs something to draw on: pass {wanted}")
