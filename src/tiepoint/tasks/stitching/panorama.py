"""What stitching gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.core.values import Value
from tiepoint.formats.access import PathLike, check_output, suffix_of
from tiepoint.formats.camera_tags import CameraTags
from tiepoint.formats.images import IMAGE_SUFFIXES, check_writable, write_image
from tiepoint.formats.interchange.hugin import check_image
from tiepoint.formats.raster_writing import TIFF_SUFFIXES, write_raster
from tiepoint.tasks.stitching.forms import Form
from tiepoint.tasks.stitching.layout import Layout
from tiepoint.tasks.stitching.overlaps import Overlap
from tiepoint.tasks.stitching.project import export

SUFFIXES = (*IMAGE_SUFFIXES, ".json", ".pto")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Panorama(Value):
    """Images joined into one. False if no two of them overlap.

    Attributes:
        picture: `image`, with the inputs' colour profile and the meaning of their channels.
        form: what a TIFF of it takes over from its tiles.
        mask: (H, W) bool, the pixels that some image covers.
        layout: where each image lies; it can be saved, and applied to other images.
        names: for each image, its file, or else its place in the list.
        files, orientations: each image's file or "", and its EXIF orientation.
        left_out: the reason for each image that is not shown, by name.
        groups: the names in each set of connected images, largest first. The first is the one shown.
        overlaps: the tie points and residuals of each pair that the layout rests on.
        reason: why there is no image, or "".
    """

    picture: Image | None = None
    form: Form | None = None
    mask: np.ndarray | None = None
    layout: Layout | None = None
    names: tuple[str | int, ...]
    files: tuple[str, ...]
    orientations: tuple[int, ...]
    left_out: Mapping[str | int, str] = field(default_factory=dict)
    groups: tuple[tuple[str | int, ...], ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    reason: str = ""

    @property
    def image(self) -> np.ndarray | None:
        """The pixels, in the type and channels of the inputs, with a stack's axes first."""
        if self.picture and self.form and self.form.stack:
            return self.form.unfolded(self.picture.pixels)
        return self.picture.pixels if self.picture else None

    @property
    def transforms(self) -> tuple[np.ndarray | None, ...]:
        """A 3×3 matrix for each image, or `None` if it was left out: see `Layout`.

        Under every projection, `inv(transforms[j]) @ transforms[i]` maps image i to image j.
        """
        return self.layout.transforms if self.layout else (None,) * len(self.names)

    @property
    def rms(self) -> float | None:
        """The tie points' root-mean-square residual in pixels, if there are any."""
        residuals = [one.residuals for one in self.overlaps if one.residuals is not None]
        return float(np.sqrt((np.concatenate(residuals) ** 2).sum(1).mean())) if residuals else None

    def save(self, path: PathLike) -> None:
        """Writes the image, the layout (.json) or a Hugin project (.pto), but never over an input."""
        check_output(path, SUFFIXES, self.files)
        if not (self.picture and self.layout):
            raise TiepointError(f"there is nothing to save: {self.reason}")
        if suffix_of(path) == ".json":
            self.layout.save(path)
        elif suffix_of(path) == ".pto":
            export(self.layout, self.files, self.orientations, self.overlaps, path)
        else:
            # A camera that only turned stayed in one place; of a flat mosaic, no single position is true.
            tags = CameraTags.read(self.files[self.layout.placed[0]]) if self.layout.rotating else None
            tags = tags.without_focal() if tags else None
            if self.form and (self.form.stack or suffix_of(path) in TIFF_SUFFIXES):
                write_raster(replace(self.form.raster(self.picture), camera=tags), path)
            else:
                write_image(self.picture, path, camera=tags)

    def __bool__(self) -> bool:
        return self.image is not None

    def __repr__(self) -> str:
        if self.layout is None:
            return f"Panorama(none: {self.reason})"
        used, (width, height) = f"{len(self.layout.placed)} of {len(self.names)} images", self.layout.size
        return f"Panorama({used}, {self.layout.model}, {self.layout.projection}, {width} × {height})"

    def _repr_html_(self) -> str:
        from tiepoint.tasks.stitching.page import panorama_figure

        return panorama_figure(self)

    def _page(self, images: Sequence[Any]) -> Any:
        from tiepoint.tasks.stitching.page import panorama_page

        return panorama_page(self, images)


def check_target(path: PathLike, images: Sequence[Image]) -> None:
    """Refuses, before any work, a file that could not hold what these images will give."""
    if suffix_of(path) == ".pto":
        for image in images:
            check_image(image.name, image.orientation, path)
    elif suffix_of(path) in IMAGE_SUFFIXES and len({(x.pixels.dtype, x.bands, x.alpha) for x in images}) == 1:
        check_writable(images[0], path)
