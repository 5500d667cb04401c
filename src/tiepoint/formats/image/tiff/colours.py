"""From a TIFF page's samples to grey or RGB, any further bands, and alpha last."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tifffile

from tiepoint.core.errors import TiepointError

_PILLOW_MODES = {"CIELAB": "LAB", "YCBCR": "YCbCr"}
_PREMULTIPLIED, _STRAIGHT = 1, 2
_PHOTOMETRIC_TAG = 262
_JPEG = (6, 7)


@dataclass(frozen=True, eq=False)
class Colours:
    """What a page's samples mean.

    Attributes:
        space: the name of its photometric interpretation.
        alpha: which sample is opacity, or `None`.
    """

    page: Any
    space: str
    alpha: int | None

    @classmethod
    def of(cls, page: Any, imagej: bool) -> "Colours":
        space = tifffile.PHOTOMETRIC(page.photometric).name
        unstated = _PHOTOMETRIC_TAG not in page.tags and page.bitspersample > 1
        if unstated or (imagej and space in ("PALETTE", "MINISWHITE")):  # ImageJ's say only how to display
            space = "MINISBLACK"
        elif space == "YCBCR" and page.compression in _JPEG:
            space = "RGB"  # as it is decoded
        converts = (space in _PILLOW_MODES and (page.bitspersample, page.samplesperpixel) == (8, 3)) or (
            space == "SEPARATED" and page.samplesperpixel >= 4
        )
        if not (converts or space in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE")):
            raise TiepointError(f"its colours are stored as {space}; save it as RGB or grey")
        if space == "PALETTE" and (page.dtype.kind not in "bu" or np.shape(page.colormap)[:-1] != (3,)):
            raise TiepointError("the file is damaged: its palette does not fit its pixels")
        first = page.samplesperpixel - len(page.extrasamples)
        places = [
            k for k, x in enumerate(page.extrasamples, first) if x in (_PREMULTIPLIED, _STRAIGHT) and k > 0
        ]
        return cls(page, space, places[-1] if places else None)

    def metadata(self) -> dict[str, Any]:
        """Fields of `Metadata`."""
        page, last = self.page, self.page.samplesperpixel - 1
        indexed = self.space == "PALETTE" and not last
        shown = self.space == "MINISBLACK" and np.shape(page.colormap)[:-1] == (3,)
        kind = None if self.alpha is None else page.extrasamples[self.alpha - last - 1]
        return {
            "palette": page.colormap if indexed or shown else None,
            "indexed": indexed,
            "rgb": not (indexed or self.space.startswith("MINIS")),
            "alpha": "premultiplied" if kind == _PREMULTIPLIED else "opacity",
            "alpha_place": self.alpha if self.alpha != last and self.space in ("MINISBLACK", "RGB") else None,
        }

    def converted(self, pixels: np.ndarray) -> np.ndarray:
        """A window of samples as pixels. A palette's indices stay, unless they have other samples."""
        if self.alpha not in (None, self.page.samplesperpixel - 1):
            pixels = np.dstack([np.delete(pixels, self.alpha, 2), pixels[..., self.alpha]])
        if self.space == "PALETTE":
            return self._with_palette(pixels) if pixels.ndim == 3 else pixels.astype(f"u{pixels.itemsize}")
        full = 2**self.page.bitspersample - 1 if pixels.dtype.kind in "ui" else 1
        if pixels.dtype == bool:
            pixels, full = pixels * np.uint8(255), 255
        if self.space == "MINISWHITE":
            grey = np.atleast_3d(pixels := pixels.copy())[..., 0]
            grey[...] = ~grey if grey.dtype.kind == "i" else full - grey
        elif self.space == "SEPARATED":
            light = (full - pixels[..., :3]) * (1 - pixels[..., 3:4] / np.float32(full))
            light = light if pixels.dtype.kind == "f" else light.round()
            pixels = np.dstack([light.astype(pixels.dtype), pixels[..., 4:]])
        elif self.space in _PILLOW_MODES:
            import PIL.Image

            picture = PIL.Image.frombytes(_PILLOW_MODES[self.space], pixels.shape[1::-1], pixels.tobytes())
            pixels = np.asarray(picture.convert("RGB"))
        return pixels

    def _with_palette(self, pixels: np.ndarray) -> np.ndarray:
        """At the depth of the other samples."""
        pixels = pixels.astype(f"u{pixels.itemsize}")
        palette = self.page.colormap >> 8 if pixels.itemsize == 1 else self.page.colormap
        return np.dstack(
            [palette.T.astype(pixels.dtype).take(pixels[..., 0], 0, mode="clip"), pixels[..., 1:]]
        )
