"""Accuracy against time, for the page that methods.py writes."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import FormatStrFormatter, NullFormatter
from matplotlib.transforms import Bbox

from tiepoint.evaluation.results.plots import figure
from tiepoint.evaluation.results.tables import Row

PANELS = {
    "whole": ("Whole methods", "matching_score", "matching score (%)"),
    "detector": ("Detectors, with RootSIFT", "matching_score", "matching score (%)"),
    "descriptor": ("Descriptors", "nn_map", "nearest-neighbour mAP (%)"),
    "matcher": ("Matchers and filters", "dlt_auc@10", "AUC by DLT (%)"),
}


def write_plot(rows: Sequence[tuple[str, str, Row]], path: Path) -> None:
    """From each row's role, name and figures."""
    with figure(path, 13, 10) as drawn:
        panels = dict(zip(PANELS, drawn.subplots(2, 2).flat, strict=True))
        points = {
            role: {name: (own["ms"], own[key], own["torch"]) for kind, name, own in rows if kind == role}
            for role, (_, key, _) in PANELS.items()
        }
        for role, axes in panels.items():
            for torch, label in ((False, "needs no PyTorch"), (True, "needs PyTorch")):
                shown = [point for point in points[role].values() if point[2] == torch]
                axes.scatter(
                    [p[0] for p in shown], [p[1] for p in shown], 22, marker="o^"[torch], label=label
                )
            axes.set(title=PANELS[role][0], xlabel="milliseconds", ylabel=PANELS[role][2], xscale="log")
            axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
            axes.margins(0.12)
        panels["whole"].legend(loc="lower right", frameon=False)
        drawn.draw_without_rendering()
        drawn.set_layout_engine("none")
        for role, axes in panels.items():
            _name_points(axes, {name: point[:2] for name, point in points[role].items()})


def _name_points(axes: Any, points: dict[str, tuple[float, float]]) -> None:
    """Each name takes the nearest free place beside its point."""
    centres = axes.transData.transform(list(points.values()))
    taken = [Bbox.from_bounds(x - 4, y - 4, 8, 8) for x, y in centres]
    for name, point in points.items():
        for rise, side in itertools.product((0, 7, -7, 14, -14, 22, -22, 30, -30), (1, -1)):
            style = {"ha": "left" if side > 0 else "right", "va": "center", "fontsize": 8}
            text = axes.annotate(name, point, (side * 5, rise), textcoords="offset points", **style)
            box = text.get_window_extent()
            text.remove()
            if not box.count_overlaps(taken) and axes.bbox.containsx(box.x0) and axes.bbox.containsx(box.x1):
                break
        line = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "relpos": (side < 0, 0.5), "shrinkA": 0}
        axes.annotate(
            name,
            point,
            (side * 5, rise),
            textcoords="offset points",
            arrowprops=line if abs(rise) > 7 else None,
            **style,
        )
        taken.append(box)
