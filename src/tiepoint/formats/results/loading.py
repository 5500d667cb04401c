"""Reading a result in the format that a file's extension names."""

from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.formats.access import PathLike, suffix_of

# Oxford files are named after their detector.
_OXFORD = (".oxford", ".haraff", ".hesaff", ".harlap", ".heslap", ".mser", ".ibr", ".ebr")
SUFFIXES = (".npz", ".key", *_OXFORD)


def load(path: PathLike) -> Features | Geometry:
    """The result that `save` wrote to an .npz file, or the features in Lowe's or Oxford's text format."""
    from tiepoint.formats import regions  # late, since commands import this module for `SUFFIXES`
    from tiepoint.formats.results import archive

    suffix = suffix_of(str(path))
    if suffix in _OXFORD:
        return regions.read_oxford(path)
    return regions.read_lowe(path) if suffix == ".key" else archive.load(path)
