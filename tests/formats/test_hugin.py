"""Exported projects, as Hugin's own tools read them."""

import io
import ntpath
import os
import re
import shutil
import subprocess

import numpy as np
import PIL.Image
import pytest
from mosaics import rotation, tiles, view

import tiepoint as tp

needs_hugin = pytest.mark.skipif(not shutil.which("pano_trafo"), reason="needs hugin-tools")


def saved(images, folder, orientations=(1, 1, 1, 1)):
    """Files whose stored pixels are turned as their EXIF says."""
    for index, (image, orientation) in enumerate(zip(images, orientations, strict=False)):
        exif = PIL.Image.Exif()
        exif[274] = orientation
        stored = (
            image[:, ::-1] if orientation == 2 else np.rot90(image, {1: 0, 6: 1, 3: 2, 8: 3}[orientation])
        )
        PIL.Image.fromarray(stored).save(folder / f"my {index}.png", exif=exif)
    return [folder / f"my {index}.png" for index in range(len(images))]


def check_against_hugin(result, project):
    """Hugin sends each control point where the layout does, up to the rounding of the canvas's centre."""
    text = project.read_text()
    left, _, top, _ = map(int, re.search(r" S(\d+),(\d+),(\d+),(\d+)", text).groups())
    rows = np.array(re.findall(r"^c n(\d+) N(\d+) x(\S+) y(\S+) X(\S+) Y(\S+) t0$", text, re.M), float)
    lines = "".join(f"{a:.0f} {x} {y}\n{b:.0f} {u} {v}\n" for a, b, x, y, u, v in rows)
    output = subprocess.run(
        ["pano_trafo", project], input=lines, text=True, capture_output=True, check=True
    ).stdout
    place = result.layout.to_canvas
    ours = [np.hstack([place(one.a, one.points_a), place(one.b, one.points_b)]) for one in result.overlaps]
    errors = np.loadtxt(io.StringIO(output)) - (left, top) - np.vstack(ours).reshape(-1, 2)
    np.testing.assert_allclose(errors, -0.5, atol=0.02)


@needs_hugin
@pytest.mark.parametrize("projection", ["planar", "cylindrical", "spherical"])
def test_hugin_places_a_rotating_camera_alike(tmp_path, projection):
    images = [view(rotation(20 * i, 8 * i, 4 - 3 * i), k=-0.05) for i in range(4)]
    result = tp.stitch(saved(images, tmp_path, (1, 6, 3, 8)), projection=projection)
    assert result.layout.distortion < -0.04
    result.save(tmp_path / "p.pto")
    check_against_hugin(result, tmp_path / "p.pto")


@needs_hugin
def test_hugin_places_a_mosaic_alike(tmp_path):
    images = tiles(2, 2, overlap=0.4)[0]
    images[1] = np.rot90(images[1])
    images[2] = tp.warp(images[2], np.diag([1.2, 1.2, 1]), (239, 239))
    result = tp.stitch(saved(images, tmp_path))
    result.save(tmp_path / "p.pto")
    check_against_hugin(result, tmp_path / "p.pto")


def test_files_are_named_from_the_project_and_strangers_are_skipped(tmp_path, camera):
    result = tp.stitch(saved([camera, *tiles(1, 2)[0]], tmp_path))
    (tmp_path / "out").mkdir()
    result.save(tmp_path / "out" / "p.pto")
    text = (tmp_path / "out" / "p.pto").read_text()
    assert re.findall(r'^i .* n"(.*)"', text, re.M) == ["../my 1.png", "../my 2.png"]
    assert text.count("\nc n0 N1 ") == len(result.overlaps[0].points_a)


def test_files_on_another_drive_are_named_in_full(tmp_path, monkeypatch):
    result = tp.stitch(files := saved(tiles(1, 2)[0], tmp_path))
    with monkeypatch.context() as windows:
        windows.setattr(os.path, "relpath", lambda path, start: ntpath.relpath(f"C:{path}", f"D:{start}"))
        result.save(tmp_path / "p.pto")
    names = re.findall(r'^i .* n"(.*)"', (tmp_path / "p.pto").read_text(), re.M)
    assert names == [str(file.resolve()) for file in files]


def test_what_a_project_cannot_hold_is_refused(tmp_path):
    images = tiles(1, 2)[0]
    for given, message in {
        tuple(map(tp.Image, images)): "as an array",
        tuple(tp.Image(image, name=f'a"{i}.png') for i, image in enumerate(images)): "cannot hold the name",
        tuple(saved(images, tmp_path, (1, 2))): "mirror image",
    }.items():
        with pytest.raises(tp.TiepointError, match=message):
            tp.stitch(given).save(tmp_path / "p.pto")
    assert not (tmp_path / "p.pto").exists()
