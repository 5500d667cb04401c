"""The curves behind an evaluation's figures, drawn by matplotlib."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tiepoint.core.extras import require
from tiepoint.evaluation.metrics.curves import RATES, accuracy
from tiepoint.evaluation.results.tables import Row
from tiepoint.formats.access import PathLike, suffix_of, writing
from tiepoint.formats.authorship import BLANK_SEAL, sealed
from tiepoint.formats.image.encoding import sealed_png

# For each column of a pair's row: the title, and for errors the axis and where it ends.
_ERRORS = {
    "ransac_error": ("Homography by RANSAC", "corner error (pixels)", 10),
    "dlt_error": ("Homography by DLT", "corner error (pixels)", 10),
    "pose_error": ("Relative pose", "error (degrees)", 20),
}
_SHARES = {
    "repeatability": "Repeatability",
    "matching_score": "Matching score",
    "nn_map": "Nearest-neighbour mAP",
    "precision": "Precision of matches",
}
_MOST_PANELS = 12


@contextlib.contextmanager
def figure(path: PathLike, width: float, height: float) -> Iterator[Any]:
    """A figure of so many inches, which is written when the block ends. Text is never read as TeX."""
    matplotlib = require("matplotlib")
    from matplotlib.figure import Figure

    style = {"text.parse_math": False, "text.usetex": False, "axes.grid": True, "grid.alpha": 0.3}
    with matplotlib.rc_context(style | {"axes.spines.top": False, "axes.spines.right": False}):
        yield (drawn := Figure((width, height), layout="constrained"))
        kind, stream = suffix_of(path)[1:], io.BytesIO()
        metadata = {"Software": None} if kind == "png" else {"Creator": BLANK_SEAL.decode()}
        drawn.savefig(stream, format=kind, dpi=120, metadata=metadata)
        with writing(path) as file:
            file.write((sealed_png if kind == "png" else sealed)(stream.getvalue()))


def write_plots(protocol: str, rows: Sequence[Row], path: PathLike) -> None:
    """A panel for each measure, or for each set of patches, with a line for each method."""
    methods = list(dict.fromkeys(row["method"] for row in rows))
    if protocol == "patches":
        panels = list(dict.fromkeys(row["scene"] for row in rows))[:_MOST_PANELS]
    else:
        panels = [key for key in (*_ERRORS, *_SHARES) if any(key in row for row in rows)]
    across = min(len(panels), 3)
    down, legend_columns = -(-len(panels) // across), 2 * across
    height = 3.4 * down + 0.25 * (len(methods) // legend_columns + 1)
    with figure(path, max(4.2 * across, 6), height) as drawn:
        lines = {}
        for place, panel in enumerate(panels, 1):
            axes = drawn.add_subplot(down, across, place)
            for number, method in enumerate(methods):
                own = [row for row in rows if row["method"] == method]
                draw = _roc if protocol == "patches" else _cumulative if panel in _ERRORS else _along_sequence
                if own := [row for row in own if (row["scene"] == panel if draw is _roc else panel in row)]:
                    dashes = ("-", "--", ":", "-.")[number // 10 % 4]
                    x, y = draw(axes, own, panel)
                    (lines[method],) = axes.plot(x, y, color=f"C{number}", linestyle=dashes)
        # Matplotlib hides a label that starts with an underscore.
        labels = [f" {method}" for method in lines]
        drawn.legend(lines.values(), labels, loc="outside lower center", ncols=legend_columns, frameon=False)


def _cumulative(axes: Any, rows: Sequence[Row], key: str) -> tuple[np.ndarray, np.ndarray]:
    title, label, end = _ERRORS[key]
    axes.set(title=title, xlabel=label, ylabel="pairs within it (%)", xlim=(0, end), ylim=(0, 101))
    limits = np.linspace(0, end, 401)
    return limits, 100 * accuracy([row[key] for row in rows], limits)


def _along_sequence(axes: Any, rows: Sequence[Row], key: str) -> tuple[np.ndarray, np.ndarray]:
    """The change grows with the image's number."""
    numbers = np.array([int("".join(filter(str.isdigit, row["b"]))) for row in rows])
    steps, values = np.unique(numbers), np.array([row[key] for row in rows])
    axes.set(title=_SHARES[key], xlabel="image of the sequence", ylabel="%", xticks=steps, ylim=(0, 101))
    axes.set_prop_cycle(marker=["o"])
    return steps, np.array([values[numbers == step].mean() for step in steps])


def _roc(axes: Any, rows: Sequence[Row], scene: str) -> tuple[np.ndarray, np.ndarray]:
    axes.set(title=scene, xlabel="false positives (%)", ylabel="recall (%)", xlim=(0, 50), ylim=(50, 100.5))
    return 100 * RATES, np.array(rows[0]["roc"])
