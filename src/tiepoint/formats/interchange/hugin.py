"""Hugin's project file (.pto), which is the script language of Panorama Tools."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike, quoted, writing
from tiepoint.formats.authorship import BLANK_SEAL, sealed

_PROJECTIONS = {"planar": 0, "cylindrical": 1, "spherical": 2}
_QUARTER_TURNS = {1: 0, 6: 1, 3: 2, 8: 3}  # clockwise, from stored to upright pixels


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectImage:
    """One image, in upright pixels.

    Attributes:
        rotation: from the camera to the world; both have x to the right, y down and z ahead.
        position: of the camera, over a flat scene at z = 1.
        distortion: k. An ideal point q from the centre, in half diagonals, appears at q (1 + k |q|²).
    """

    file: str
    size: tuple[int, int]
    orientation: int
    focal: float
    distortion: float
    rotation: np.ndarray
    position: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class ProjectCanvas:
    """The output: `origin` is the pixel straight ahead, and `scale` the pixels per radian there."""

    projection: str
    size: tuple[int, int]
    origin: tuple[float, float]
    scale: float


def check_image(file: str, orientation: int, path: PathLike) -> None:
    """Refuses an image that a project cannot name or show."""
    if not file:
        problem = "a Hugin project refers to files, but an image was given as an array"
    elif set(_relative(file, path)) & set('"\r\n'):
        problem = f"a Hugin project cannot hold the name {quoted(file)}"
    elif orientation not in _QUARTER_TURNS:
        problem = f"Hugin cannot show {quoted(file)}, which is stored as a mirror image"
    else:
        return
    raise TiepointError(f"cannot write {quoted(path)}: {problem}")


def write_project(
    canvas: ProjectCanvas,
    images: Sequence[ProjectImage],
    ties: Iterable[tuple[int, int, np.ndarray, np.ndarray]],
    path: PathLike,
) -> None:
    """Writes a project. Each of `ties` is two images' numbers, and their (K, 2) control points."""
    for image in images:
        check_image(image.file, image.orientation, path)
    lines = ["# hugin project file", "#hugin_ptoversion 2", _canvas_line(canvas), "m i0"]
    lines += [f'i {_placement(image)} n"{_relative(image.file, path)}"' for image in images]
    flat = any(any(image.position) for image in images)
    free = ("r", "TrX", "TrY", "TrZ") if flat else ("y", "p", "r")
    lines += ["v " + " ".join(f"{name}{number}" for name in free) for number in range(1, len(images))] + ["v"]
    for a, b, points_a, points_b in ties:
        for x, y, u, v in np.hstack([_stored(images[a], points_a), _stored(images[b], points_b)]):
            lines.append(f"c n{a} N{b} x{x:.3f} y{y:.3f} X{u:.3f} Y{v:.3f} t0")
    with writing(path) as file:
        file.write(sealed(os.fsencode("\n".join(lines)) + b"\n# %s\n" % BLANK_SEAL))


def _relative(file: str, path: PathLike) -> str:
    """An image's path from the project's folder, or in full if it is on another of Windows' drives."""
    image, folder = Path(file).resolve(), Path(path).parent.resolve()
    try:
        return os.path.relpath(image, folder)
    except ValueError:
        return str(image)


def _canvas_line(canvas: ProjectCanvas) -> str:
    """Hugin's canvas is centred on the view ahead, so ours is a crop of it."""
    origin, size = np.round(canvas.origin).astype(int), np.array(canvas.size)
    half = np.maximum(origin, size - origin)
    if canvas.projection != "planar":
        half[0] = min(half[0], round(math.pi * canvas.scale))
    (left, top), (right, bottom) = (half - origin).clip(0), np.minimum(half - origin + size, 2 * half)
    angle = math.atan(half[0] / canvas.scale) if canvas.projection == "planar" else half[0] / canvas.scale
    view = f"w{2 * half[0]} h{2 * half[1]} v{min(math.degrees(2 * angle), 360):.10g}"
    crop = f"S{left},{right},{top},{bottom}"
    return f'p f{_PROJECTIONS[canvas.projection]} {view} E0 R0 {crop} n"TIFF_m c:LZW r:CROP"'


def _turn(image: ProjectImage) -> np.ndarray:
    """From the stored image's axes to the upright one's."""
    return np.linalg.matrix_power(
        np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), _QUARTER_TURNS[image.orientation]
    )


def _stored(image: ProjectImage, points: np.ndarray) -> np.ndarray:
    turn, centre = _turn(image)[:2, :2], (np.array(image.size) - 1) / 2
    return (points - centre) @ turn + np.abs(centre @ turn)


def _placement(image: ProjectImage) -> str:
    turn = _turn(image)
    (width, height), r = np.abs(image.size @ turn[:2, :2]), image.rotation @ turn
    # Yaw, then pitch, then roll. Straight up or down, the roll takes whatever the yaw leaves.
    yaw, pitch = math.atan2(r[0, 2], r[2, 2]), math.atan2(-r[1, 2], math.hypot(r[0, 2], r[2, 2]))
    side = math.cos(yaw) * r[0] - math.sin(yaw) * r[2]
    angles = np.degrees([yaw, pitch, math.atan2(-side[1], side[0])])
    # Hugin's lens is r (b r² + 1 - b), where r is 1 at half the shorter side.
    k, b = image.distortion * min(width, height) ** 2 / (width**2 + height**2), 0.0
    for _ in range(20):
        b = k * (1 - b) ** 3
    view = math.degrees(2 * math.atan(width * (1 - b) / (2 * image.focal)))
    names = ("v", "y", "p", "r", "TrX", "TrY", "TrZ", "a", "b", "c", "d", "e")
    values = (view, *angles, *image.position, 0, b, 0, 0, 0)
    return f"w{width} h{height} f0 " + " ".join(
        f"{n}{x:.10f}".rstrip("0").rstrip(".") for n, x in zip(names, values, strict=True)
    )
