"""Drawing the canvas at full size, tile by tile. Only the images that show in a tile are resampled there."""

from collections.abc import Sequence

import numpy as np

from tiepoint.compute import threads
from tiepoint.compute.buffers import scratch
from tiepoint.core.room import check_room
from tiepoint.imaging.warp import check_memory
from tiepoint.tasks.stitching.blending import blend, confined
from tiepoint.tasks.stitching.canvas import full_circle
from tiepoint.tasks.stitching.exposure import Exposure, compensate
from tiepoint.tasks.stitching.layers import Grid, Layer
from tiepoint.tasks.stitching.layout import Layout
from tiepoint.tasks.stitching.painting import Paint, draw, fill, finish
from tiepoint.tasks.stitching.seams import cut_seams
from tiepoint.tasks.stitching.sheets import Sheet
from tiepoint.tasks.stitching.sources import Source

# Small tiles spend so long in Python that threads wait for each other. Those of a deep stack need the room.
_TILE, _DEEP_TILE, _DEEP = (256, 512), (128, 256), 8
_FIELDS = 6  # about as many copies of each layer are held at once
_SOFTNESS = 5.0  # pixels over which the finest band crosses a seam


def render(
    layout: Layout, sources: Sequence[Source], *, exposure: bool, blending: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (H, W, C) canvas and its mask, from a source for each placed image."""
    if circle := full_circle(layout):
        canvas, mask = render(circle, sources, exposure=exposure, blending=blending)
        return canvas[:, : layout.size[0]].copy(), mask[:, : layout.size[0]].copy()
    like, (width, height), grid = sources[0].pixels, layout.size, Grid.over(layout)
    _check_size(layout, grid, sources)
    paints = _prepare(layout, grid, sources, exposure, blending)
    canvas, mask = np.zeros((height, width, like.shape[2]), like.dtype), np.zeros((height, width), bool)
    # The cells that each image spans, so that a tile need not ask them all.
    boxes = np.array([paint.fields.box for paint in paints])
    tall, wide = _DEEP_TILE if like.shape[2] > _DEEP else _TILE
    sharpness = max(grid.down / _SOFTNESS, 1)

    def tile(corner: tuple[int, int]) -> None:
        top, left = corner
        window = np.s_[top : top + tall, left : left + wide]
        rows, columns = mask[window].shape
        y, x = np.arange(top, top + rows) / grid.down, np.arange(left, left + columns) / grid.across
        cells = (int(y[0]), int(x[0]), int(y[-1]) - int(y[0]) + 2, int(x[-1]) - int(x[0]) + 2)
        if not blending:  # the nearest cell alone decides
            y, x = np.floor(y + 0.5), np.floor(x + 0.5)
        gaps = (cells[1] + cells[3] - boxes[:, 1], cells[0] + cells[2] - boxes[:, 0])
        across = gaps[0] % grid.columns if grid.wraps else gaps[0]
        near = (
            (across >= 0)
            & (across < boxes[:, 3] + cells[3])
            & (gaps[1] > 0)
            & (gaps[1] < boxes[:, 2] + cells[2])
        )
        if not near.any():
            return
        sums = scratch("stitch sums", (like.shape[2] + 1, rows, columns), np.float32)
        sums[:] = 0
        fields = {paints[i]: _wrapped(paints[i].fields, cells, grid) for i in np.flatnonzero(near)}
        steps = (y - cells[0]).astype(np.float32), (x - cells[1]).astype(np.float32)
        for paint, values in fields.items():
            if values[0].any():
                shown = (_span(values[0].any(axis), at) for axis, at in zip((1, 0), steps, strict=True))
                draw(layout, paint, values, corner, tuple(shown), steps, sharpness, sums)
        # Cells are coarser than pixels: along the outline and around holes, any image may have to step in.
        for paint, values in fields.items():
            if not (missing := sums[-1] == 0).any():
                break
            fill(layout, paint, values, corner, missing, steps, sums)
        finish(sums, canvas[window], mask[window])

    threads.run(tile, [(y, x) for y in range(0, height, tall) for x in range(0, width, wide)])
    if (nodata := sources[0].nodata) is not None:
        _mark_gaps(canvas, mask, nodata)
    elif like.dtype.kind == "f" and not sources[0].alpha and any(one.valid is not None for one in sources):
        canvas[~mask] = np.nan
    return canvas, mask


def _check_size(layout: Layout, grid: Grid, sources: Sequence[Source]) -> None:
    like, (width, height) = sources[0].pixels, layout.size
    check_memory((height, width, like.shape[2]), like.dtype, layout.size)
    pixels = sum(source.pixels[..., 0].size for source in sources)
    cells = grid.rows * grid.columns + _FIELDS * pixels / (grid.across * grid.down)
    needed = (width * height + pixels) * (like[0, 0].nbytes + 1) + 4 * cells * (like.shape[2] + 2)
    check_room(needed, f"a canvas of {width:,} × {height:,} pixels, with its {len(sources):,} images,")


def _mark_gaps(canvas: np.ndarray, mask: np.ndarray, nodata: float) -> None:
    if canvas.dtype.kind in "iu":
        if not np.iinfo(canvas.dtype).min <= nodata <= np.iinfo(canvas.dtype).max:
            return
        # Blending must not punch a new hole.
        canvas[(canvas == nodata).all(2)] = nodata + (1 if nodata < np.iinfo(canvas.dtype).max else -1)
    canvas[~mask] = nodata


def _prepare(
    layout: Layout, grid: Grid, sources: Sequence[Source], exposure: bool, blending: bool
) -> list[Paint]:
    layers = threads.run(
        lambda job: Layer.of(layout, grid, *job), list(zip(layout.placed, sources, strict=True))
    )
    exposures = compensate(layers, grid) if exposure else [Exposure.unchanged(layer) for layer in layers]
    colours = [one.applied(layer) for one, layer in zip(exposures, layers, strict=True)]
    mosaic, owners = cut_seams(layers, colours, grid)
    offsets = blend(layers, colours, mosaic, owners, grid) if blending else [0 * values for values in colours]
    if blending and not exposure:
        offsets = confined(offsets, layers, grid)
    paints = []
    for number, (layer, light) in enumerate(zip(layers, exposures, strict=True)):
        own = owners.window(*layer.colours.box) == number + 1
        fields = layer.colours.holding(
            np.concatenate([[own], light.gains, offsets[number]], dtype=np.float32)
        )
        paints.append(Paint(layer.index, layer.source, fields, light.white))
    return paints


def _wrapped(fields: Sheet, cells: tuple[int, int, int, int], grid: Grid) -> np.ndarray:
    """A layer's fields on some cells of the canvas, which it may reach by going round."""
    top, left, height, width = cells
    values = fields.window(*cells)
    for turn in (-grid.columns, grid.columns) if grid.wraps else ():
        other = fields.window(top, left + turn, height, width)
        np.copyto(values, other, where=other[1] > 0)
    return values


def _span(cells: np.ndarray, positions: np.ndarray) -> slice:
    """The pixels at `positions` that are under a cell's width from the outermost `cells` that are set."""
    first, last = np.flatnonzero(cells)[[0, -1]]
    return slice(*np.searchsorted(positions, [first - 0.999, last + 0.999]).tolist())
