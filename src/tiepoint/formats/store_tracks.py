"""A store's tracks as CSV."""

import csv
import io

from tiepoint.formats.access import PathLike, check_output, writing
from tiepoint.formats.store import Store


def write_tracks(store: Store, path: PathLike) -> None:
    """Writes a header, then a row for each point of each track: track, image, keypoint, x, y."""
    check_output(path, [".csv"], [store.path])
    # A spreadsheet would run "=1+1.jpg". After "./" it is text, and still names the same file.
    names = [photo.name if photo.name[0].isalnum() else f"./{photo.name}" for photo in store.photos]
    with writing(path) as file, io.TextIOWrapper(file, "utf-8", "surrogateescape", "") as text:
        table = csv.writer(text)
        table.writerow(["track", "image", "keypoint", "x", "y"])
        table.writerows(
            (track, names[image], row, f"{x:.3f}", f"{y:.3f}")
            for track, image, row, x, y in store.observations()
        )
