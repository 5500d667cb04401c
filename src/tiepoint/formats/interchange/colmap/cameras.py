"""Our cameras as COLMAP's, and back."""

from dataclasses import dataclass

import numpy as np

from tiepoint.core.camera import Camera
from tiepoint.core.errors import TiepointError
from tiepoint.formats.interchange.conventions import stored_from_upright, stored_size

HALF_PIXEL = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
PINHOLE, SIMPLE_RADIAL, OPENCV, FULL_OPENCV = 1, 2, 4, 6
_GUESSED_FOCAL = 1.2  # of the longer side, as in COLMAP


@dataclass(frozen=True)
class Intrinsics:
    """A row of the table `cameras`. `trusted` says that the focal length is no guess."""

    model: int
    size: tuple[int, int]
    parameters: tuple[float, ...]
    trusted: bool


def colmap_from_upright(size: tuple[int, int], orientation: int) -> np.ndarray:
    """The 3×3 matrix from our pixels to COLMAP's."""
    return HALF_PIXEL @ stored_from_upright(size, orientation)


def rough_intrinsics(size: tuple[int, int], orientation: int, focal: float | None) -> Intrinsics:
    """Where the mapper starts for a camera that is not calibrated."""
    width, height = stored_size(size, orientation)
    parameters = focal or _GUESSED_FOCAL * max(size), width / 2, height / 2, 0.0
    return Intrinsics(SIMPLE_RADIAL, (width, height), parameters, focal is not None)


def to_intrinsics(camera: Camera, size: tuple[int, int], orientation: int) -> Intrinsics:
    """A calibrated camera, in the smallest model that holds it."""
    if camera.matrix[0, 1] or (camera.distortion is not None and camera.distortion[8:].any()):
        raise TiepointError("COLMAP's cameras have neither skew nor the thin-prism terms s1 to s4")
    if not (camera.matrix[:2, 2] > 0).all() or not (camera.matrix[:2, 2] < size).all():
        raise TiepointError("the camera's centre lies outside an image of {} × {}".format(*size))
    camera = _turned(camera, colmap_from_upright(size, orientation))
    (fx, _, cx), (_, fy, cy), _ = camera.matrix.tolist()
    lens = [] if camera.distortion is None else [*camera.distortion.tolist(), 0.0, 0.0, 0.0, 0.0][:8]
    model, count = (FULL_OPENCV, 8) if any(lens[4:]) else (OPENCV, 4) if lens else (PINHOLE, 0)
    return Intrinsics(model, stored_size(size, orientation), (fx, fy, cx, cy, *lens[:count]), True)


def from_intrinsics(model: int, parameters: np.ndarray, size: tuple[int, int], orientation: int) -> Camera:
    """The camera of an upright image of `size`, from one of the models that we write."""
    if model == SIMPLE_RADIAL:
        parameters = np.r_[parameters[0], parameters, 0, 0, 0]
    fx, fy, cx, cy = parameters[:4]
    lens = None if model == PINHOLE else parameters[4:]
    camera = Camera(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), lens)
    return _turned(camera, np.linalg.inv(colmap_from_upright(size, orientation)))


def axes_of(matrix: np.ndarray) -> np.ndarray:
    """How a camera's axes turn when its pixels are rearranged by `matrix`."""
    axes = np.eye(3)
    axes[:2, :2] = matrix[:2, :2].round()
    return axes


def _turned(camera: Camera, matrix: np.ndarray) -> Camera:
    """The same camera after `matrix` has rearranged its pixels."""
    axes, lens = axes_of(matrix), None if camera.distortion is None else camera.distortion.copy()
    if lens is not None:
        lens[[3, 2]] = axes[:2, :2] @ lens[[3, 2]]  # (p2, p1) turns like a vector
    return Camera(matrix @ camera.matrix @ axes.T, lens)
