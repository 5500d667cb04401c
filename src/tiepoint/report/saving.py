"""Saving a result in the format that a file's extension names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.access import PathLike, check_output, suffix_of
from tiepoint.formats.archive import write_archive
from tiepoint.formats.images import PICTURE_SUFFIXES, write_picture
from tiepoint.formats.text import write_csv, write_json
from tiepoint.report.keypoints import draw_keypoints
from tiepoint.report.matches import draw_matches

_WRITERS = {".npz": write_archive, ".json": write_json, ".csv": write_csv}
SUFFIXES = (*PICTURE_SUFFIXES, *_WRITERS)


def save(
    result: Features | Geometry | np.ndarray,
    path: PathLike,
    *,
    images: ImageLike | Sequence[ImageLike | Features] = (),
) -> None:
    """Writes a result as .npz (which `load` reads back), .json or .csv, or draws it as .png or .jpg.

    The file appears whole or not at all.

    Args:
        result: `Features`, a `Geometry`, or a picture from `draw_matches` or `draw_keypoints`.
        images: to draw on: the features' image, or the geometry's two. They are never overwritten.
    """
    if not isinstance(result, (Features, Geometry, np.ndarray)):
        raise TiepointError(
            f"only Features, a Geometry or a picture can be saved, not {type(result).__name__}"
        )
    sources: list[Any] = list(images) if isinstance(images, (tuple, list)) else [images]
    files = [source.name if isinstance(source, Image) else source for source in sources]
    check_output(path, PICTURE_SUFFIXES if isinstance(result, np.ndarray) else SUFFIXES, files)
    if isinstance(result, np.ndarray):
        write_picture(result, path)
    elif suffix_of(path) in _WRITERS:
        _WRITERS[suffix_of(path)](result, path)
    elif isinstance(result, Features) and len(sources) == 1:
        write_picture(draw_keypoints(sources[0], result), path)
    elif isinstance(result, Geometry) and len(sources) == 2:
        write_picture(draw_matches(sources[0], sources[1], result), path)
    else:
        wanted = "images=image" if isinstance(result, Features) else "images=(a, b)"
        raise TiepointError(f"a picture needs something to draw on: pass {wanted}")
