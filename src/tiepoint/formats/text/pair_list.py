"""A list of image pairs, two names a line, as COLMAP and hloc keep them or a spreadsheet saves them."""

import csv
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, reading, suffix_of, text_of

_LONGEST_LINE = 8192  # two paths; parting a longer line at every gap would take its length squared
_TWO_WORDS = re.compile(r'([^\s,;"]+)[\t ,;]([^\s,;"]+)')


def read_pairs(path: PathLike, names: Collection[str]) -> list[tuple[str, str]]:
    """The pairs among `names`.

    Spaces, tabs, commas or semicolons part the two. Names that hold those need no quotes, since only one
    way of parting the line gives two known names. Comments, headings and columns of scores are skipped.
    """
    known = {_plain(name): name for name in names} | {name: name for name in names}
    extensions = "|".join({re.escape(suffix_of(name)) for name in names})
    pairs: list[tuple[str, str]] = []
    with reading(path, "pairs") as file:
        for number, line in enumerate(map(str.strip, text_of(file).splitlines()), 1):
            readings = _readings(line, known, extensions)
            if len(readings) == 1:
                pairs += readings
            elif readings:
                raise TiepointError(
                    f"line {number} can be parted in several ways; quote its names: {line!r:.500}"
                )
            elif line.strip('\t,; "') and line[0] != "#" and (pairs or re.search(extensions, line.lower())):
                example = next(iter(names))
                raise TiepointError(
                    f"line {number} is not two of the images, such as {example!r}: {line!r:.500}"
                )
        if not pairs:
            raise TiepointError("it names no pair of the images")
    return pairs


def _readings(line: str, known: Mapping[str, str], extensions: str) -> set[tuple[str, str]]:
    if (words := _TWO_WORDS.fullmatch(line)) and words[1] in known and words[2] in known:
        return {(known[words[1]], known[words[2]])}  # as programs write their long lists
    partings = [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in "\t,; "]
    gaps = re.finditer(r"[\s,;]+", line) if len(line) <= _LONGEST_LINE else ()
    partings += [[line[: gap.start()], line[gap.end() :]] for gap in gaps]
    readings = set()
    for cells in partings:
        files = [cell.strip() for cell in cells if re.search(extensions, cell.lower())]
        found = [known.get(cell) or known.get(_plain(cell)) for cell in files]
        if len(found) == 2 and found[0] and found[1] and (line[0] != "#" or cells[0].strip() == files[0]):
            readings.add((found[0], found[1]))
    return readings


def _plain(name: str) -> str:
    """Without what differs between systems: the slashes, a leading "./", and how accents are composed."""
    return str(PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")))
