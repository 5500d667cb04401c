"""A store's tracks as CSV."""

import csv
import io

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, check_output, writing
from tiepoint.tasks.collection.store.reader import Store


def write_tracks(store: Store, path: PathLike) -> None:
    """Writes a store's tracks as CSV, with a row for each point: track, image, keypoint, x, y.

    Args:
        store: from `match_all`.

    Example: `tp.write_tracks(store, "tracks.csv")`
    """
    if not isinstance(store, Store):
        raise TiepointError(f"the store must be a Store, not {type(store).__name__}")
    check_output(path, [".csv"], [store.path])
    names = [_cell(photo.name) for photo in store.photos]
    with writing(path) as file, io.TextIOWrapper(file, "utf-8", "surrogateescape", "") as text:
        text.write("track,image,keypoint,x,y\r\n")
        text.writelines(
            f"{track},{names[image]},{row},{x:.3f},{y:.3f}\r\n"
            for track, image, row, x, y in store.observations()
        )


def _cell(name: str) -> str:
    """A name as a CSV cell. It is quoted once, since the csv module is slow to write every row."""
    # A spreadsheet would run "=1+1.jpg". After "./" it is text, and still names the same file.
    csv.writer(line := io.StringIO()).writerow([name if name[0].isalnum() else f"./{name}"])
    return line.getvalue().removesuffix("\r\n")
