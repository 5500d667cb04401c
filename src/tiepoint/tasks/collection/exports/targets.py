"""What a run hands on to other tools. It is checked before the work, and written after it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike
from tiepoint.formats.exports import check_apart, check_distinct
from tiepoint.tasks.collection.exports.colmap import CameraChoice, check_colmap, write_colmap
from tiepoint.tasks.collection.exports.hloc import FILES, check_hloc, write_hloc
from tiepoint.tasks.collection.store.reader import Store


@dataclass(frozen=True)
class Exports:
    """The exports that `match_all` was asked for, by its options of the same names."""

    colmap: PathLike | None
    camera: CameraChoice
    hloc: PathLike | None
    overwrite: bool

    def check(self, root: Path, names: list[str], inputs: Iterable[object]) -> None:
        """Refuses what could not be written for these photographs, or would replace an input."""
        # Whatever is no path is refused below. These come first, since no `overwrite` would lift them.
        colmap, hloc = (x if isinstance(x, (str, os.PathLike)) else None for x in (self.colmap, self.hloc))
        outputs = [Path(colmap)] if colmap else []
        outputs += [Path(hloc, name) for name in FILES] if hloc else []
        check_distinct(hloc, *outputs)
        check_apart(outputs, [*inputs, self.camera, *map(root.joinpath, names)])
        if self.colmap is not None:
            check_colmap(self.colmap, names, self.camera, self.overwrite)
        elif not (isinstance(self.camera, str) and self.camera == "auto"):
            raise TiepointError("a camera goes only into a COLMAP database, so name one too")
        if self.hloc is not None:
            check_hloc(self.hloc, names, self.overwrite)

    def write(self, store: Store) -> None:
        """Writes the exports. Each appears whole or not at all."""
        if self.colmap is not None:
            write_colmap(store, self.colmap, camera=self.camera, overwrite=self.overwrite)
        if self.hloc is not None:
            write_hloc(store, self.hloc, overwrite=self.overwrite)
