"""Adding one image to a tile of the canvas, with its weight, gains and offsets."""

from dataclasses import dataclass

import numpy as np

from tiepoint.compute.buffers import scratch
from tiepoint.compute.kernel import kernel
from tiepoint.imaging.remap import Resampled
from tiepoint.imaging.working_floats import interleave
from tiepoint.tasks.stitching.exposure import exposed
from tiepoint.tasks.stitching.layout import Layout
from tiepoint.tasks.stitching.sheets import Sheet
from tiepoint.tasks.stitching.sources import Source


@dataclass(frozen=True, eq=False)
class Paint:
    """What drawing one image needs. `fields` is its weight, the channels' gains, and their offsets."""

    index: int
    source: Source
    fields: Sheet
    white: float


def fill(
    layout: Layout,
    paint: Paint,
    fields: np.ndarray,
    corner: tuple[int, int],
    missing: np.ndarray,
    steps: tuple[np.ndarray, np.ndarray],
    sums: np.ndarray,
) -> None:
    """Draws an image on those `missing` pixels of a tile that it covers."""
    rows, columns = (np.flatnonzero(missing.any(axis)) for axis in (1, 0))
    x, y = layout.from_canvas(paint.index, columns + corner[1], rows + corner[0])
    width, height = layout.sizes[paint.index]
    wanted = (x >= -0.5) & (x < width - 0.5) & (y >= -0.5) & (y < height - 0.5) & missing[rows][:, columns]
    if wanted.any():
        rows, columns = rows[wanted.any(1)], columns[wanted.any(0)]
        part = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        fields[0] = 1
        draw(layout, paint, fields, corner, part, steps, 1.0, sums, missing[part])


def draw(
    layout: Layout,
    paint: Paint,
    fields: np.ndarray,
    corner: tuple[int, int],
    part: tuple[slice, ...],
    steps: tuple[np.ndarray, np.ndarray],
    sharpness: float,
    sums: np.ndarray,
    wanted: np.ndarray | None = None,
) -> None:
    """Adds one image to a part of a tile."""
    rows, columns = part
    if rows.start >= rows.stop or columns.start >= columns.stop:
        return

    def mapping(top: int, left: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        x, y = layout.from_canvas(paint.index, np.arange(left, left + width), np.arange(top, top + height))
        return x, y

    source, size = paint.source, layout.size[::-1]
    window = [slice(start + span.start, start + span.stop) for start, span in zip(corner, part, strict=True)]
    pixels, covered = Resampled(source.pixels, mapping, size, nodata=source.nodata, alpha=source.alpha).read(
        *window
    )
    values = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    if source.valid is not None:
        covered &= Resampled(source.valid, mapping, size, interpolation="nearest").read(*window)[0]
        covered &= np.isfinite(values).all(0)
    if wanted is not None:
        covered &= wanted
    lines = scratch("stitch lines", (len(fields), fields.shape[1], covered.shape[1]), np.float32)
    _widen(fields, steps[1][columns], lines)
    tone = (np.float32(paint.white), np.float32(sharpness))
    weights = np.empty(covered.shape[1], np.float32)
    _add(values, covered, lines, steps[0][rows], tone, (int(rows.start), int(columns.start)), weights, sums)


def finish(sums: np.ndarray, canvas: np.ndarray, mask: np.ndarray) -> None:
    """Writes a tile's weighted means to its part of the canvas, and marks the pixels that have one."""
    mask[:] = covered = sums[-1] > 0
    with np.errstate(all="ignore"):
        sums[:-1] /= sums[-1]
    interleave(sums[:-1], covered.view(np.uint8), canvas)


@kernel
def _widen(fields: np.ndarray, positions: np.ndarray, lines: np.ndarray) -> None:
    """Interpolates every row of cells to the tile's columns."""
    for plane in range(len(fields)):
        for row in range(fields.shape[1]):
            cells, line = fields[plane, row], lines[plane, row]
            for x in range(len(positions)):
                cell = min(int(positions[x]), len(cells) - 2)
                line[x] = cells[cell] + (cells[cell + 1] - cells[cell]) * (positions[x] - np.float32(cell))


@kernel
def _add(
    values: np.ndarray,
    covered: np.ndarray,
    lines: np.ndarray,
    positions: np.ndarray,
    tone: tuple[np.float32, np.float32],
    corner: tuple[int, int],
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Adds weighted, compensated `values` to `sums`, whose last plane gathers the weights."""
    (white, sharpness), (top, left), width = tone, corner, len(weights)
    colours = len(lines) // 2
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for y in range(len(positions)):
        cell = min(int(positions[y]), lines.shape[1] - 2)
        t = positions[y] - np.float32(cell)
        above, below, inside, total = lines[0, cell], lines[0, cell + 1], covered[y], sums[-1, top + y, left:]
        for x in range(width):
            weight = above[x] + (below[x] - above[x]) * t
            # An image that is merely near keeps a trace of weight, for pixels that no other covers.
            weight = min(max((weight - half) * sharpness + half, weight * np.float32(2**-30)), one)
            weights[x] = weight if inside[x] else zero
            total[x] += weights[x]
        for channel in range(len(values)):
            source, target = values[channel, y], sums[channel, top + y, left:]
            if channel == colours:  # alpha
                for x in range(width):
                    target[x] += weights[x] * source[x] if inside[x] else zero
                continue
            gain_above, gain_below = lines[1 + channel, cell], lines[1 + channel, cell + 1]
            above, below = lines[1 + colours + channel, cell], lines[1 + colours + channel, cell + 1]
            for x in range(width):
                gain = gain_above[x] + (gain_below[x] - gain_above[x]) * t
                value = exposed(source[x], gain, white) + above[x] + (below[x] - above[x]) * t
                target[x] += weights[x] * value if inside[x] else zero
