"""The EXIF that is still true of a photograph after it has been resampled."""

import contextlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from tiepoint.formats.access import PathLike
from tiepoint.formats.decoding import exif_of, kind_of

_WORDS = (271, 272, 306, 315, 33432)  # make, model, date, artist and copyright
_ORIENTATION, _EXIF, _GPS = 274, 34665, 34853
_FOCAL, _EQUIVALENT, _WIDTH, _HEIGHT = 37386, 41989, 40962, 40963
_PITCH_X, _PITCH_Y, _PITCH_UNIT = 41486, 41487, 41488
# They point into the old file, or describe its encoding or places in its pixels.
_STALE = {37121, 37122, 37396, 37500, 40965, 41492, 41730}
_OF_THE_GRID = {_FOCAL, _EQUIVALENT, _PITCH_X, _PITCH_Y, _PITCH_UNIT, _WIDTH, _HEIGHT}
_SAME_VIEW = 0.05


@dataclass(frozen=True)
class CameraTags:
    """Tags by their codes: those of the main directory, which are all text, of EXIF's and of GPS's."""

    words: dict[int, str]
    exif: dict[int, Any]
    gps: dict[int, Any]

    @classmethod
    def read(cls, path: PathLike) -> "CameraTags | None":
        """Those of a file, if it has any that can be read and written again."""
        with contextlib.suppress(Exception), Path(path).open("rb") as file:
            tags = exif_of(file, kind_of(file))
            words = {code: tags[code] for code in _WORDS if isinstance(tags.get(code), str)}
            exif = {code: value for code, value in tags.get_ifd(_EXIF).items() if code not in _STALE}
            found = cls(words, exif, dict(tags.get_ifd(_GPS)))
            found.block()  # damaged tags must not fail the image's own writing
            return found if words or exif or found.gps else None
        return None

    def without_focal(self) -> "CameraTags":
        """For an image that no longer is one camera's view."""
        return replace(self, exif={code: x for code, x in self.exif.items() if code not in _OF_THE_GRID})

    def scaled(self, scale: float, old: tuple[int, int], new: tuple[int, int]) -> "CameraTags":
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
        """As a JPEG holds them, saying that the pixels are upright."""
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
            tags.append(("ExifTag" if code == _EXIF else "GPSTag", 4, 1, file.tell(), True))
            file.write(directory.tobytes(file.tell()))
        return tags

    def _directories(self) -> dict[int, dict[int, Any]]:
        return {code: values for code, values in ((_EXIF, self.exif), (_GPS, self.gps)) if values}
