"""Inputs of any size for scaling.py, made from a folder of photographs."""

import json
import subprocess
import sys
import uuid
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import tiepoint as tp
from tiepoint.compute.threads import thread_count
from tiepoint.core.reconstruction import Shot

K = np.array([[1200.0, 0, 800], [0, 1200, 600], [0, 0, 1]])


class Input:
    """A folder to work in."""

    def __init__(self, photos: Path, folder: Path, size: int) -> None:
        self.photos, self.folder, self.size = photos, folder, size

    def new(self, suffix: str = "") -> Path:
        return self.folder / f"{uuid.uuid4().hex}{suffix}"

    def written(self, write: Callable[[Any, Path], None], result: Any, suffix: str = "") -> Path:
        write(result, path := self.new(suffix))
        return path

    def command(self, *words: Any, **outputs: str) -> Callable[[], None]:
        """A whole process. Each of `outputs` is an option that names a new file with that suffix."""

        def run() -> None:
            options = [f"--{option}={self.new(suffix)}" for option, suffix in outputs.items()]
            options += [] if words == ("methods",) else [f"--threads={thread_count()}"]
            line = [sys.executable, "-m", "tiepoint", *map(str, words), *options]
            ended = subprocess.run(line, capture_output=True, text=True, check=False)
            if ended.returncode > 1:
                raise RuntimeError(ended.stderr)

        return run


class Pictures(Input):
    """A collage of `size` pixels, `b` a slanted view of it, and `right` its partner in a stereo pair."""

    def __init__(self, photos: Path, folder: Path, size: int) -> None:
        super().__init__(photos, folder, size)
        width = round((size * 1.5) ** 0.5)
        self.shape = height, _ = round(width / 1.5), width
        self.matrix = np.array([[0.95, 0.08, width / 50], [-0.06, 0.97, height * 0.03], [0.05 / width, 0, 1]])
        self.corners = np.array([[0.1, 0.1], [0.9, 0.15], [0.85, 0.9], [0.12, 0.85]]) * (width, height)
        image = _collage(photos, height, width)
        slanted = cv2.warpPerspective(image, self.matrix, (width, height))
        self.files = [_saved(x, self.new(".jpg")) for x in (image, slanted)]
        self.a, self.b = (cv2.imread(str(file), cv2.IMREAD_COLOR_RGB) for file in self.files)
        self.right = _shelves(self.a, width / 30)


class Points(Input):
    """`size` matches of a scene with depth and of a `flat` one, half of them false, and their features."""

    def __init__(self, photos: Path, folder: Path, size: int) -> None:
        super().__init__(photos, folder, size)
        rng = np.random.default_rng(0)
        self.space = rng.uniform((-3, -2, 5), (3, 2, 9), (size, 3))
        seen = (points @ K.T for points in (self.space, self.space + np.array([1, 0.1, 0.2])))
        self.a, self.b = (p[:, :2] / p[:, 2:] + rng.normal(0, 0.4, (size, 2)) for p in seen)
        self.flat = self.a * 0.9 + 20 + rng.normal(0, 0.4, (size, 2))
        self.true = self.b.copy(), self.flat.copy()
        self.b[::2], self.flat[::2] = rng.uniform(0, 1200, (2, len(self.b[::2]), 2))
        rows = rng.integers(8, 120, (size, 128), np.uint8)
        sides = (self.a, rows), (self.b, rows + rng.integers(0, 8, rows.shape, np.uint8))
        self.features = [tp.Features(tp.Keypoints.from_points(xy), x) for xy, x in sides]
        self.matches = tp.Matches(np.arange(size)[:, None].repeat(2, 1), rng.random(size))

    @cached_property
    def log_polar(self) -> tp.Features:
        some = tp.extract(_collage(self.photos, 480, 640), "dog+log-polar", max_features=200)
        return some[np.arange(self.size) % len(some)]

    @cached_property
    def model(self) -> tp.Model:
        shots = {f"{x}": Shot(tp.Camera(K), (1600, 1200), np.eye(3), np.array([x, 0.0, 0])) for x in range(3)}
        return tp.Model(shots, self.space, np.full((self.size, 3), 200, np.uint8), 0.4, {})


class Album(Input):
    """`size` views of 640 × 480 pixels along a wall of shelves, and a `strip` of as many of a flat wall.

    Each overlaps about five others on either side. The views' folder also has their true cameras.
    """

    camera = np.array([[700, 0, 319.5], [0, 700, 239.5], [0, 0, 1]])

    def __init__(self, photos: Path, folder: Path, size: int) -> None:
        super().__init__(photos, folder, size)
        wall, self.views = _collage(photos, 480, 640 * (2 + size // 4)), folder / "views"
        self.views.mkdir()
        steps = range(size)
        self.files = [_saved(_shelves(wall, 101 * i)[:, :640], self.views / f"{i}.jpg") for i in steps]
        self.strip = [_saved(wall[:, 101 * i :][:, :640], self.new(".jpg")) for i in steps]
        self.pairs = [(a, b) for a in steps for b in steps[a + 1 : a + 4]]
        shared = {"K": self.camera.tolist(), "R": np.eye(3).tolist(), "size": [640, 480]}
        self.cameras, self.listed = self.views / "cameras.json", folder / "pairs.txt"
        self.cameras.write_text(json.dumps({f"{i}.jpg": shared | {"t": [-i, 0, 0]} for i in steps}))
        self.listed.write_text("".join(f"{a}.jpg {b}.jpg\n" for a, b in pairwise(steps)))

    @cached_property
    def store(self) -> tp.Store:
        """The first case to ask pays for it. The others' processes find the work done."""
        return tp.match_all(self.views, store=self.folder / "store.db")


def _collage(photos: Path, height: int, width: int) -> np.ndarray:
    files, rows, columns = sorted(photos.rglob("*.jpg")), -(-height // 480), -(-width // 640)
    tiles = [cv2.resize(cv2.imread(str(file)), (640, 480)) for file in files[-rows * columns :]]
    whole = np.block([[[tiles[row * columns + k]] for k in range(columns)] for row in range(rows)])
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def _shelves(image: np.ndarray, step: float) -> np.ndarray:
    """The view after a step to the right, if four bands of the image lie at different depths."""
    bands = zip(np.array_split(image, 4), (1.0, 0.7, 1.3, 0.85), strict=True)
    return np.vstack([np.roll(band, -round(step * nearness), axis=1) for band, nearness in bands])


def _saved(image: np.ndarray, path: Path) -> Path:
    cv2.imwrite(str(path), image)
    return path
