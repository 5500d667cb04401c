"""Multi-band blending (Burt and Adelson, "A multiresolution spline with application to image mosaics", 1983).

Each band of frequencies crosses a seam over its own wavelength. The bands here are those of each image's
difference from the mosaic, so images that agree are left exactly as they are. What they change is smooth,
and becomes an offset that is added to the full-size pixels; the finest band is the seam's own soft edge.
"""

from collections.abc import Sequence

import numpy as np

from tiepoint.compute import threads
from tiepoint.tasks.stitching.render.layers import CoarseGrid, CoarseImage
from tiepoint.tasks.stitching.render.pyramid import Raster, eroded

_FADE = 6  # cells over which a confined offset dies away


def blend(
    layers: Sequence[CoarseImage],
    colours: Sequence[np.ndarray],
    mosaic: Raster,
    owners: Raster,
    grid: CoarseGrid,
) -> list[np.ndarray]:
    """For each layer, the (C, H, W) offsets that take it to the blend."""

    def pyramid(number: int) -> list[Raster]:
        """From level 1 up: the differences, where they are known, and where the layer shows."""
        layer, place = layers[number], layers[number].colours
        own = owners.window(*place.box) == number + 1
        known = layer.valid & ~own
        difference = (colours[number] - mosaic.window(*place.box)) * known
        levels = [place.holding(np.concatenate([difference, [known, own]]))]
        for _ in range(grid.levels):
            levels.append(levels[-1].reduced())
        return levels[1:]

    pyramids = threads.run(pyramid, range(len(layers)))
    covers = [grid.blank(level=level + 1) for level in range(grid.levels)]
    for levels in pyramids:
        for cover, raster in zip(covers, levels, strict=True):
            cover.add(raster.holding(raster.values[-1]))

    def bands(levels: list[Raster]) -> tuple[list[Raster], Raster]:
        """A layer's weighted bands, coarsest first, and its finest difference."""
        weighted, coarser = [], None
        for cover, raster in zip(covers[::-1], levels[::-1], strict=True):
            share = raster.values[-1] / np.maximum(cover.window(*raster.box), 1e-30)
            # Beyond the image's edge, its difference is taken to go on as it is nearby.
            difference = raster.values[:-2] * ((1 - share) / (raster.values[-2] + 1e-4))
            band = difference if coarser is None else difference - coarser.expanded(*raster.box)
            weighted.append(raster.holding(band * share))
            coarser = raster.holding(difference)
        assert coarser
        return weighted, coarser

    parts = threads.run(bands, pyramids)
    total = None
    for step, level in enumerate(range(grid.levels, 0, -1)):
        finer = grid.blank(len(colours[0]), level=level)
        if total is not None:
            finer.values[:] = total.expanded(*finer.box)
        for weighted, _ in parts:
            finer.add(weighted[step])
        total = finer

    def offsets(number: int) -> np.ndarray:
        finest = parts[number][1]
        assert total
        return finest.holding(total.window(*finest.box) - finest.values).expanded(*layers[number].colours.box)

    return threads.run(offsets, range(len(layers)))


def confined(
    offsets: Sequence[np.ndarray], layers: Sequence[CoarseImage], grid: CoarseGrid
) -> list[np.ndarray]:
    """Offsets that fade out before they reach any pixel that one image alone shows."""
    counts = grid.blank(dtype=np.int16)
    for layer in layers:
        counts.add(layer.colours.holding(layer.covered))
    faded = []
    for layer, values in zip(layers, offsets, strict=True):
        inner, fade = eroded(counts.window(*layer.colours.box) != 1), np.zeros_like(layer.radii)
        for _ in range(_FADE):
            inner = eroded(inner)
            fade += inner
        faded.append(values * (fade / _FADE))
    return faded
