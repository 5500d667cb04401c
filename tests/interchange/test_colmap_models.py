"""COLMAP's text models, as editors and scripts leave them."""

import pytest

import tiepoint as tp
from tiepoint.formats.interchange.colmap.posed import read_posed

CAMERAS = "# note\n1 SIMPLE_RADIAL 128 96 200 64 48 0.01\n"
IMAGES = "# note\n1 1 0 0 0 0 0 0 1 é 1.png\n\n2 1 0 0 0 -1 0 0 1 b.png\n5.5 6.5 3 7.5 8.5 -1\n"


def read(folder, cameras, images):
    (folder / "cameras.txt").write_bytes(cameras.encode())
    (folder / "images.txt").write_bytes(images.encode())
    return read_posed(folder)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_line_ending(tmp_path, end):
    images = read(tmp_path, *("\ufeff" + text.replace("\n", end) for text in (CAMERAS, IMAGES)))
    assert {name: image.points.tolist() for name, image in images.items()} == {"é 1.png": [], "b.png": [3]}


@pytest.mark.parametrize("real", ["0", "1e-300", "1e300"])
def test_a_quaternion_needs_a_length(tmp_path, real):
    with pytest.raises(tp.TiepointError, match="not a quaternion"):
        read(tmp_path, CAMERAS, f"1 {real} 0 0 0 0 0 0 1 a.png\n\n")


def test_nothing_is_silently_dropped(tmp_path):
    with pytest.raises(tp.TiepointError, match="the line after image 1 must list its points"):
        read(tmp_path, CAMERAS, "1 1 0 0 0 0 0 0 1 a.png\n2 1 0 0 0 -1 0 0 1 b.png\n")
    with pytest.raises(tp.TiepointError, match="the 4 parameters of SIMPLE_RADIAL"):
        read(tmp_path, CAMERAS.replace("200", "200 201"), IMAGES)
