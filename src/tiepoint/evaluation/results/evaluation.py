"""The outcome of `evaluate`: what was measured on each pair, and its means."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.core.errors import check_name
from tiepoint.core.extras import require
from tiepoint.core.values import Value
from tiepoint.evaluation.metrics.curves import auc, maa
from tiepoint.evaluation.results import tables
from tiepoint.evaluation.results.tables import Row
from tiepoint.formats.access import PathLike, check_output, suffix_of, writing
from tiepoint.formats.headed_json import heading, read_record, write_record

VERSION = 1
LEVELS = ("method", "scene", "pair")
PLOTS = (".png", ".svg", ".pdf")
SUFFIXES = (".csv", ".md", ".json", *PLOTS)
# Each kind of error gives areas under its curve: their name, and their limits in pixels or degrees.
AREAS = {
    "ransac_error": ("auc", (1, 3, 5, 10)),
    "dlt_error": ("dlt_auc", (3, 5, 10)),
    "pose_error": ("auc", (1, 5, 10, 20)),
}
_HPATCHES_KIND = re.compile(r"(?:^|/)([iv]_)[^/]*$")  # illumination and viewpoint


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Value):
    """Figures for several methods on one data set. Shares and areas are in percent.

    Attributes:
        protocol: "planar", "pose" or "patches".
        settings: the options that the figures depend on.
        rows: one for each method and pair of images, or for each method and set of patches.
        inputs: the files of the data set and of any features, which `save` never replaces.
    """

    protocol: str
    settings: Mapping[str, Any]
    rows: Sequence[Row]
    inputs: Sequence[PathLike] = ()

    @property
    def summary(self) -> dict[str, Row]:
        """Each method's figures over all the pairs, by its label."""
        return {row.pop("method"): row for row in map(dict, self.table())}

    def table(self, by: str = "method") -> list[Row]:
        """A row for each method, for each method and "scene", or for each method and "pair"."""
        check_name("level", by, LEVELS)
        if by == "pair":
            return [{key: value for key, value in row.items() if key != "roc"} for row in self.rows]
        groups: dict[tuple[str, ...], list[Row]] = {}
        for row in self.rows:
            groups.setdefault((row["method"], row["scene"])[: LEVELS.index(by) + 1], []).append(row)
        for row in self.rows if by == "scene" else ():
            if kind := _HPATCHES_KIND.search(row["scene"]):
                groups.setdefault((row["method"], f"{kind[1]}*"), []).append(row)
        return [dict(zip(LEVELS, key, strict=False)) | _pooled(rows) for key, rows in groups.items()]

    def text(self, by: str = "method") -> str:
        """A table for a terminal."""
        return tables.as_text(self.table(by))

    def record(self) -> dict[str, Any]:
        """Everything, in strict JSON's types: the error of a failure is `None`."""
        head = heading("Evaluation", VERSION) | {"protocol": self.protocol}
        levels = {"methods": self.table(), "scenes": self.table("scene"), "pairs": self.rows}
        return head | {"settings": dict(self.settings)} | {
            name: [{key: None if value == math.inf else value for key, value in row.items()} for row in rows]
            for name, rows in levels.items()
        }  # fmt: skip

    def save(self, path: PathLike, *, by: str = "method") -> None:
        """Writes a table as .csv or .md, everything as .json, or plots as .png, .svg or .pdf."""
        check_saving(path, self.inputs)
        if (suffix := suffix_of(path)) in PLOTS:
            from tiepoint.evaluation.results.plots import write_plots

            write_plots(self.protocol, self.rows, path)
        elif suffix == ".json":
            write_record(self.record(), path)
        else:
            text = (tables.as_csv if suffix == ".csv" else tables.as_markdown)(self.table(by))
            with writing(path) as file:
                file.write(text.encode(errors="surrogateescape"))

    @classmethod
    def load(cls, path: PathLike) -> "Evaluation":
        """The evaluation that `save` wrote as .json."""
        with read_record(path, "Evaluation", VERSION) as record:
            rows = [{key: math.inf if x is None else x for key, x in row.items()} for row in record["pairs"]]
            (result := cls(record["protocol"], record["settings"], rows)).table("scene")  # odd rows fail here
            return result

    def __repr__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        return tables.as_markdown(self.table())


def check_saving(path: PathLike, inputs: Iterable[object]) -> None:
    """Refuses an output that could not be written, or that would replace one of the inputs."""
    check_output(path, SUFFIXES, inputs)
    if suffix_of(path) in PLOTS:
        require("matplotlib")


def _pooled(rows: Sequence[Row]) -> Row:
    pooled: Row = {"pairs": sum(row.get("pairs", 1) for row in rows)}
    for key in tables.columns(rows):
        values = [row[key] for row in rows if key in row]
        if key in AREAS:
            name, limits = AREAS[key]
            pooled |= {f"{name}@{limit}": 100 * auc(values, limit) for limit in limits}
            if key == "pose_error":
                scenes: dict[str, list[float]] = {}
                for row in rows:
                    scenes.setdefault(row["scene"], []).append(row[key])
                pooled["maa@10"] = 100 * float(np.mean([maa(errors) for errors in scenes.values()]))
        elif key not in ("pairs", "roc") and not isinstance(values[0], str):
            pooled[key] = float(np.median(values) if key.endswith("_ms") else np.mean(values))
    return pooled
