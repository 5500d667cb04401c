"""A layout as a Hugin project."""

import math
from collections.abc import Sequence

import numpy as np

from tiepoint.formats.access import PathLike
from tiepoint.formats.interchange.hugin import ProjectCanvas, ProjectImage, write_project
from tiepoint.geometry.algebra import transfer
from tiepoint.tasks.stitching.adjust.layout import Layout
from tiepoint.tasks.stitching.register.overlaps import Overlap


def export(
    layout: Layout,
    files: Sequence[str],
    orientations: Sequence[int],
    overlaps: Sequence[Overlap],
    path: PathLike,
) -> None:
    """Writes the placed images and their tie points.

    A flat scene becomes a mosaic, of cameras that look straight at it. That holds each image's nearest
    similarity; Hugin's optimiser can add a tilt from the tie points.
    """
    width, height = layout.size
    canvas = ProjectCanvas(
        projection=layout.projection, size=layout.size, origin=layout.origin, scale=layout.scale
    )
    if not layout.rotating:
        scale = 2.0 * max(width, height)  # any distance will do
        canvas = ProjectCanvas(
            projection="planar", size=layout.size, origin=(width // 2, height // 2), scale=scale
        )

    def shot(index: int) -> ProjectImage:
        matrix, centre = layout.transform(index), (np.array(layout.sizes[index]) - 1) / 2
        position = (0.0, 0.0, 0.0)
        if focal := layout.focals[index]:
            if layout.projection == "planar":
                matrix = np.linalg.solve(_intrinsics(layout.scale, layout.origin), matrix)
            rotation = matrix @ _intrinsics(focal, centre)
        else:
            middle, right, down = transfer(matrix, centre + np.array([[0, 0], [1, 0], [0, 1]])) @ [1, 1j]
            turn, offset = (
                (right - middle + (down - middle) / 1j) / 2,
                (middle - complex(*canvas.origin)) / canvas.scale,
            )
            cos, sin = math.cos(np.angle(turn)), math.sin(np.angle(turn))
            focal, rotation = canvas.scale, np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
            position = (offset.real, offset.imag, abs(turn) - 1)
        return ProjectImage(
            file=files[index],
            size=layout.sizes[index],
            orientation=orientations[index],
            focal=focal,
            distortion=layout.distortion,
            rotation=rotation,
            position=position,
        )

    number = {index: number for number, index in enumerate(layout.placed)}
    ties = [(number[one.a], number[one.b], one.points_a, one.points_b) for one in overlaps]
    write_project(canvas, [shot(index) for index in layout.placed], ties, path)


def _intrinsics(focal: float, centre: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
