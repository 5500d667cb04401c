"""Images whose aligned and stitched copies are known exactly, and other tools' readers to judge those."""

import json
import shutil
import subprocess
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import rasterio
from scenes import texture

import tiepoint as tp

SCENE = (texture((200, 300)) * 9000 + 500).astype(np.uint16)
BYTES = (SCENE // 40).astype(np.uint8)
CORNERS = (0, 0), (110, 30)
TILES = np.s_[..., :170, :190], np.s_[..., 30:, 110:]
COVERED = np.zeros(SCENE.shape, bool)
COVERED[TILES[0]] = COVERED[TILES[1]] = True
INSIDE = np.pad(np.ones((197, 295), bool), [(3, 0), (5, 0)])  # after `shifted`
PLACE = {"crs": rasterio.CRS.from_epsg(32633), "transform": rasterio.Affine(2, 0, 500_000, 0, -2, 4e6)}
_IMAGEJ = Path("/usr/share/java/ij.jar")


def shift(x=5, y=3, reference=None):
    """A transform of the scene, onto the grid of any reference."""
    fields = {"matrices": [[[1, 0, x], [0, 1, y], [0, 0, 1]]], "moving_size": (300, 200), "size": (300, 200)}
    return (
        tp.Transform.onto(tp.open_image(reference).metadata.grid, **fields)
        if reference
        else tp.Transform(**fields)
    )


def shifted(planes, fill=0):
    """What `shift()` makes of (..., H, W) planes."""
    return np.where(INSIDE, np.roll(planes, (3, 5), (-2, -1)), planes.dtype.type(fill))


@contextmanager
def gdal(path, *arguments, **options):
    quiet = warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with quiet, rasterio.open(path, *arguments, **options) as dataset:
        yield dataset


@contextmanager
def new_map(path, bands, corner=(0, 0), **options):
    """A GeoTIFF of (C, H, W) or (H, W) values, whose top left lies at a pixel of the scene."""
    bands = bands.reshape(-1, *bands.shape[-2:])
    layout = dict(
        zip(("count", "height", "width"), bands.shape, strict=True), dtype=bands.dtype, driver="GTiff"
    )
    place = PLACE | {"transform": rasterio.Affine(2, 0, 500_000 + 2 * corner[0], 0, -2, 4e6 - 2 * corner[1])}
    with gdal(path, "w", **layout | place | options) as dataset:
        yield dataset
        dataset.write(bands)


def write_map(path, bands, corner=(0, 0), **options):
    with new_map(path, bands, corner, **options):
        return path


def in_imagej(*paths):
    """What ImageJ says of each file, with its (T, Z, C, H, W) "values"."""
    if not (_IMAGEJ.exists() and shutil.which("javac")):
        pytest.skip("needs ImageJ and a JDK")
    command = [
        "java",
        "-Djava.awt.headless=true",
        "-cp",
        _IMAGEJ,
        Path(__file__).with_name("ImageJReader.java"),
    ]
    lines = subprocess.run([*command, *paths], capture_output=True, text=True, check=True).stdout.splitlines()
    return [
        found | {"values": np.fromfile(f"{path}.raw", ">f4").reshape(found["shape"])}
        for path, found in zip(paths, map(json.loads, lines), strict=True)
    ]
