"""The EXIF that is still true of a photograph after it has been resampled."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from tiepoint.core.regridding import Regridding
from tiepoint.formats.image.exif import EXIF, GPS, WORDS, directories

_ORIENTATION = 274
_FOCAL, _EQUIVALENT, _WIDTH, _HEIGHT = 37386, 41989, 40962, 40963
_PITCH_X, _PITCH_Y, _PITCH_UNIT = 41486, 41487, 41488
# They point into the old file, or describe its encoding or places in its pixels.
_STALE = {37121, 37122, 37396, 37500, 40965, 41492, 41730}
_OF_THE_GRID = {_FOCAL, _EQUIVALENT, _PITCH_X, _PITCH_Y, _PITCH_UNIT, _WIDTH, _HEIGHT}
_SAME_VIEW = 0.05
_EVEN = 1.1  # the most that one side of a frame may grow, against another


@dataclass(frozen=True)
class CameraTags:
    """Tags by their codes: those of the main directory, which are all text, of EXIF's and of GPS's."""

    words: dict[int, str]
    exif: dict[int, Any]
    gps: dict[int, Any]

    @classmethod
    def of(cls, block: bytes) -> "CameraTags | None":
        """The tags of an image's EXIF block, if it has any that can be written again."""
        main, exif, gps = directories(block)
        words = {code: main[code] for code in WORDS if isinstance(main.get(code), str)}
        found = cls(words, {code: value for code, value in exif.items() if code not in _STALE}, gps)
        if words or found.exif or gps:
            with contextlib.suppress(Exception):  # damaged tags must not fail the image's own writing
                found.block()
                return found
        return None

    def moved(self, motion: Regridding, size: tuple[int, int]) -> "CameraTags":
        """The tags of the view in a frame of `size`. A focal length holds only under a nearly even scale."""
        if not (scales := motion.side_scales).max() < _EVEN * scales.min():
            return self.without_focal()
        return self._scaled(float(scales.mean()), motion.size, size)

    def without_focal(self) -> "CameraTags":
        """The tags for an image that no longer is one camera's view."""
        return replace(self, exif={code: x for code, x in self.exif.items() if code not in _OF_THE_GRID})

    def _scaled(self, scale: float, old: tuple[int, int], new: tuple[int, int]) -> "CameraTags":
        """For the view enlarged by `scale`, from a frame of one size into a frame of another."""
        from PIL.TiffImagePlugin import IFDRational

        narrowing, exif = scale * math.hypot(*old) / math.hypot(*new), dict(self.exif)
        try:
            if exif.get(_EQUIVALENT):
                exif[_EQUIVALENT] = min(round(exif[_EQUIVALENT] * narrowing), 65535)
            elif _PITCH_X not in exif and abs(narrowing - 1) > _SAME_VIEW:
                return self.without_focal()  # programs would look up the sensor, and assume all of it
            taken = max(exif.get(_WIDTH, 0), exif.get(_HEIGHT, 0)) or max(old)
            for code in {_PITCH_X, _PITCH_Y} & set(exif):
                exif[code] = IFDRational(round(100 * float(exif[code]) * scale * max(old) / taken), 100)
        except (TypeError, ValueError):
            return self.without_focal()
        return replace(self, exif=exif | {_WIDTH: new[0], _HEIGHT: new[1]})

    def block(self) -> bytes:
        """The tags as a JPEG holds them, saying that the pixels are upright."""
        from PIL.Image import Exif

        tags = Exif()
        tags.update({**self.words, _ORIENTATION: 1, **self._directories()})
        return tags.tobytes()

    def into_tiff(self, file: BinaryIO, header: bytes) -> list[tuple[Any, ...]]:
        """Appends the directories to a TIFF with this header, and gives its page's tags for tifffile."""
        from PIL.TiffImagePlugin import ImageFileDirectory_v2

        tags: list[tuple[Any, ...]] = [
            (code, 2, 0, text.encode("latin-1", "replace"), True) for code, text in self.words.items()
        ]
        for code, values in self._directories().items():
            directory = ImageFileDirectory_v2(header, group=code)
            directory.update(values)
            # tifffile takes these two tags only by their names.
            tags.append(("ExifTag" if code == EXIF else "GPSTag", 4, 1, file.tell(), True))
            file.write(directory.tobytes(file.tell()))
        return tags

    def _directories(self) -> dict[int, dict[int, Any]]:
        return {code: values for code, values in ((EXIF, self.exif), (GPS, self.gps)) if values}
