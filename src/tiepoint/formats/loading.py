"""Reading a result in the format that a file's extension names."""

from collections.abc import Callable

from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.formats import archive
from tiepoint.formats.access import PathLike, suffix_of
from tiepoint.formats.regions import read_lowe, read_oxford

# Oxford files are named after their detector.
_OXFORD = (".oxford", ".haraff", ".hesaff", ".harlap", ".heslap", ".mser", ".ibr", ".ebr")
_READERS: dict[str, Callable[[PathLike], Features]] = {".key": read_lowe}
_READERS |= dict.fromkeys(_OXFORD, read_oxford)
SUFFIXES = (".npz", *_READERS)


def load(path: PathLike) -> Features | Geometry:
    """The result that `save` wrote to an .npz file, or the features in Lowe's or Oxford's text format."""
    return _READERS.get(suffix_of(str(path)), archive.load)(path)
