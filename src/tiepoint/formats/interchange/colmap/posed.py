"""The cameras and poses of a COLMAP model, as text or binary. Its file of points is not needed."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.reconstruction import Shot
from tiepoint.formats.access import reading, text_in, unchecked
from tiepoint.formats.interchange.colmap.cameras import (
    FULL_OPENCV,
    axes_of,
    colmap_from_upright,
    from_intrinsics,
)
from tiepoint.formats.interchange.conventions import stored_size

_MODELS = (  # in the order of COLMAP's numbers
    *("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV"),
    *("FOV", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE", "RAD_TAN_THIN_PRISM_FISHEYE"),
    *("SIMPLE_DIVISION", "DIVISION", "SIMPLE_FISHEYE", "FISHEYE", "EUCM", "EQUIRECTANGULAR"),
)
# Which of a model's parameters give fx, fy, cx, cy and OpenCV's distortion.
_PLACES = {
    "SIMPLE_PINHOLE": [0, 0, 1, 2],
    "PINHOLE": [0, 1, 2, 3],
    "SIMPLE_RADIAL": [0, 0, 1, 2, 3],
    "RADIAL": [0, 0, 1, 2, 3, 4],
    "OPENCV": [*range(8)],
    "FULL_OPENCV": [*range(12)],
}
_OBSERVATION = np.dtype([("xy", "<f8", 2), ("point", "<i8")])


@dataclass(frozen=True, eq=False)
class Posed:
    """One image of a model, in COLMAP's conventions.

    Attributes:
        size, parameters: of its camera, as the model FULL_OPENCV.
        pose: a quaternion, real part first, and a translation.
        points: the numbers of the 3-D points that it shows.
    """

    size: tuple[int, int]
    parameters: np.ndarray
    pose: np.ndarray
    points: np.ndarray

    @property
    def rotation(self) -> np.ndarray:
        """The rotation from the world to the camera."""
        from scipy.spatial.transform import Rotation

        return Rotation.from_quat(np.roll(self.pose[:4], -1)).as_matrix()

    def shot(self, size: tuple[int, int], orientation: int) -> Shot:
        """The shot of the upright image of `size`, which may have been resized since the model was made."""
        stored, parameters = stored_size(size, orientation), self.parameters.copy()
        x, y = np.divide(stored, self.size)
        if abs(x - y) > 1 / self.size[0] + 1 / self.size[1]:
            raise TiepointError("it is {} × {}, but its camera is {} × {}".format(*stored, *self.size))
        parameters[:4] *= x, y, x, y
        axes = axes_of(colmap_from_upright(size, orientation)).T
        camera = from_intrinsics(FULL_OPENCV, parameters, size, orientation)
        return Shot(camera, size, axes @ self.rotation, axes @ self.pose[4:])


def model_suffix(folder: Path) -> str | None:
    """The extension of the model in a folder, if there is one."""
    whole = (s for s in (".bin", ".txt") if all((folder / (n + s)).is_file() for n in ("cameras", "images")))
    return next(whole, None)


def read_posed(folder: Path) -> dict[str, Posed]:
    """The images of the model in a folder, by name."""
    suffix = model_suffix(folder)
    cameras_of = _binary_cameras if suffix == ".bin" else _text_cameras
    images_of = _binary_images if suffix == ".bin" else _text_images
    with reading(folder / f"cameras{suffix}", "COLMAP cameras") as file, unchecked():
        cameras = {
            number: (size, np.pad(parameters[places], (0, 12 - len(places))))
            for number, places, size, parameters in cameras_of(file)
        }
        if any(min(size) < 1 for size, _ in cameras.values()):
            raise TiepointError("a camera has no width or height")
    images = {}
    with reading(folder / f"images{suffix}", "COLMAP images") as file, unchecked():
        for name, camera, pose, points in images_of(file):
            if camera not in cameras:
                raise TiepointError(f"the camera of {name!r} is not in cameras{suffix}")
            if not (np.isfinite(pose).all() and 1e-100 < abs(pose[:4]).max() < 1e100):
                raise TiepointError(f"the pose of {name!r} is not a quaternion and a translation")
            images[name.replace("\\", "/")] = Posed(*cameras[camera], pose, np.unique(points[points >= 0]))
    return images


def _places(lens: str) -> list[int]:
    if lens not in _PLACES:
        raise TiepointError(
            f"its camera model {lens} is none of {', '.join(_PLACES)}; run 'colmap image_undistorter' first"
        )
    return _PLACES[lens]


def _text_cameras(file: BinaryIO) -> Iterator[tuple]:
    with text_in(file) as text:
        for words in map(str.split, text):
            if words and words[0][0] != "#":
                places, size = _places(words[1]), (int(words[2]), int(words[3]))
                if len(words) - 4 != (count := places[-1] + 1):
                    raise TiepointError(f"camera {words[0]} must have the {count} parameters of {words[1]}")
                yield int(words[0]), places, size, np.array(words[4:], np.float64)


def _text_images(file: BinaryIO) -> Iterator[tuple]:
    with text_in(file, math.inf) as text:  # most of it is observations, which are not kept
        for words in (line.strip().split(maxsplit=9) for line in text):
            if words and words[0][0] != "#":
                seen = next(text, "").split()
                if len(seen) % 3 or (seen and not seen[-1].lstrip("-").isdigit()):
                    raise TiepointError(f"the line after image {words[0]} must list its points, or be blank")
                pose, points = np.array(words[1:8], np.float64), np.array(seen[2::3], np.int64)
                yield words[9], int(words[8]), pose, points


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _binary_cameras(file: BinaryIO) -> Iterator[tuple]:
    for _ in range(*_unpack(file, "<Q")):
        number, lens, *size = _unpack(file, "<IiQQ")
        places = _places(_MODELS[lens] if 0 <= lens < len(_MODELS) else f"number {lens}")
        yield number, places, tuple(size), np.array(_unpack(file, f"<{places[-1] + 1}d"))


def _binary_images(file: BinaryIO) -> Iterator[tuple]:
    for _ in range(*_unpack(file, "<Q")):
        _, *pose, camera = _unpack(file, "<I7dI")
        name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode()
        (count,) = _unpack(file, "<Q")
        seen = np.frombuffer(file.read(count * _OBSERVATION.itemsize), _OBSERVATION, count)
        yield name, camera, np.array(pose), seen["point"]
