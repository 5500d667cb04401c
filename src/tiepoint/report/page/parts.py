"""The sections and controls that all reports share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import PIL.Image

from tiepoint.imaging.warping.remap import remap
from tiepoint.report import marks
from tiepoint.report.page.document import Markup, Page, row, table, tag
from tiepoint.report.preview import Preview

_BINS = 24
_CHART = 300, 150
_MESH = 4  # pixels between the places where the mapping is computed


def colour(share: float) -> str:
    """The colour of a value from 0, blue, to 1, yellow."""
    return "#" + bytes(marks.ramp(np.array([1 - share]))[0].astype(np.uint8)).hex()


PALETTE = [colour(share) for share in np.linspace(0, 1, 32)]


def shades(shares: np.ndarray) -> dict[str, Any]:
    """Colours for marks, from values of 0 to 1."""
    return {"palette": PALETTE, "shades": np.rint(shares.clip(0, 1) * (len(PALETTE) - 1)).astype(int)}


def toolbar(*controls: Markup) -> Markup:
    """Controls in a line."""
    return tag("div", *controls, class_="toolbar")


def switch(mark: str, label: str, on: bool) -> Markup:
    """A box that shows or hides one kind of mark in its section."""
    return tag("label", tag("input", type="checkbox", name=mark, **({"checked": ""} if on else {})), label)


def compare_controls(choices: Sequence[str] = ()) -> Markup:
    """The ways to compare two pictures, and which two if there is a choice."""
    modes = (
        tag("button", x, data_mode=x.lower(), aria_pressed="false") for x in ("Swipe", "Blink", "Colours")
    )
    menu = [tag("select", *(tag("option", x) for x in choices), aria_label="Pair")] if choices else []
    slider = tag("input", type="range", min=0, max=100, step="any", value=50, aria_label="Swipe position")
    return toolbar(tag("div", *modes, class_="modes"), *menu, slider)


def key(*entries: tuple[str, str]) -> Markup:
    """A legend of colours and their meanings."""
    swatches = (tag("span", tag("i", style=f"background:{paint}"), text) for paint, text in entries)
    return tag("div", *swatches, class_="key")


def add_residuals(
    page: Page,
    where: str,
    size: Sequence[int],
    layer: dict[str, Any],
    xy: np.ndarray,
    vectors: np.ndarray,
    lengths: np.ndarray,
    target: str = "where the model puts it",
) -> None:
    """Adds a map of (N, 2) residual `vectors` at `xy`, and the distribution of their `lengths`."""
    top = _round_up(max(float(np.percentile(lengths, 99)), 0.01))
    gain = _round_up(max(math.hypot(*size) / 60 / top, 1))
    arrows = {"xy": xy, "vectors": gain * vectors, "errors": lengths, **shades(lengths / top)}
    pane = page.pane(
        f"{where}, with residuals {gain:,.0f} times their length", size, layer, dim=0.55, dots=arrows
    )
    levels = {"Median": 50, "90% within": 90, "99% within": 99, "Largest": 100}
    rows = [(name, f"{np.percentile(lengths, level):.2f}") for name, level in levels.items()]
    rows.append(("Root mean square", f"{np.sqrt(np.mean(lengths**2)):.2f}"))
    aside = tag("aside", _histogram(lengths, top), table(("Residual", "px"), rows))
    note = f"How far each tie point lies from {target}. Small, random residuals are noise; a pattern is "
    note += "something that the model misses, such as lens distortion."
    page.section("Residuals", note, row(pane, aside))


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= value)


def _histogram(lengths: np.ndarray, top: float) -> Markup:
    """Bars in the colours of the map, for which they are the legend. The last holds all that is beyond."""
    counts, edges = np.histogram(lengths.clip(0, top), _BINS, (0, top))
    (width, height), parts = _CHART, []
    for k, count in enumerate(counts):
        tall, span = height * count / counts.max(), f"{edges[k]:.2f} to {edges[k + 1]:.2f} px"
        tip = tag("title", f"{count:,} from {span}" + " and beyond" * (k == _BINS - 1))
        box = {"x": k * width / _BINS, "y": f"{height - tall:.1f}", "width": width / _BINS - 1.5}
        parts.append(tag("rect", tip, height=f"{tall:.1f}", rx=1.5, fill=colour((k + 0.5) / _BINS), **box))
    for share, anchor in (0, "start"), (0.5, "middle"), (1, "end"):
        text = f"{share * top:g}" + " px" * (share == 1)
        parts.append(tag("text", text, x=share * width, y=height + 18, text_anchor=anchor))
    frame = f"-14 -14 {width + 28} {height + 42}"
    return tag("svg", *parts, viewBox=frame, role="img", aria_label="Histogram of the residuals")


def warped(
    preview: Preview,
    mapping: Callable[[np.ndarray, np.ndarray], np.ndarray],
    box: Sequence[float],
    shown: tuple[int, int],
) -> PIL.Image.Image:
    """An RGBA picture of size `shown` for a `box` of left, top, width and height on the other grid.

    `mapping(columns, rows)` gives the (2, rows, columns) pixels of the preview's image there, or NaN.
    """
    # The mesh has a node beyond each edge, so that enlarging it never has to extrapolate.
    nodes = [np.arange(-1, length // _MESH + 2) + 0.5 for length in shown]
    columns, rows = (box[k] + nodes[k] * _MESH * box[k + 2] / shown[k] - 0.5 for k in (0, 1))
    mesh = preview.place(np.moveaxis(mapping(columns, rows), 0, 2)).astype(np.float32)
    inner = 1, 1, 1 + shown[0] / _MESH, 1 + shown[1] / _MESH
    x, y = (
        np.array(PIL.Image.fromarray(mesh[..., k]).resize(shown, PIL.Image.Resampling.BILINEAR, inner))
        for k in (0, 1)
    )
    pixels, covered = remap(np.asarray(preview.picture), x, y, alpha=preview.picture.mode == "RGBA")
    picture = PIL.Image.fromarray(pixels)
    if picture.mode != "RGBA":
        picture.putalpha(PIL.Image.fromarray(covered * np.uint8(255)))
    return picture.convert("RGBA") if picture.mode == "LA" else picture
