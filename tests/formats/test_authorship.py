"""Tiepoint knows its own files, and loses that claim when another program has been at them."""

from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile

from tiepoint.formats.authorship import is_ours
from tiepoint.formats.image.writing import write_image

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 41, 3), np.uint8)
RELEASED = Path(__file__).parents[1] / "released" / "data"


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".bmp", ".ppm"])
def test_any_edit_voids_the_seal_of_an_image(suffix, tmp_path):
    write_image(PIXELS, path := tmp_path / f"a{suffix}")
    data = path.read_bytes()
    assert is_ours(path)
    with PIL.Image.open(path) as picture:
        for pixels in np.asarray(picture), cv2.imread(str(path))[..., ::-1]:
            assert abs(pixels.astype(int) - PIXELS).mean() <= 5 * (suffix == ".jpg")
        assert b"tiepoint" in repr(picture.info).encode() or suffix in (".bmp", ".ppm")
        picture.rotate(1).save(copy := tmp_path / f"b{suffix}", **picture.info)  # with its comment
    assert not is_ours(copy)
    for at in 14, len(data) // 2, len(data) - 40:
        copy.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        assert not is_ours(copy)


def test_tiff(tmp_path):
    write_image(PIXELS, path := tmp_path / "a.tif")
    assert is_ours(path)
    path.write_bytes(path.read_bytes()[:20])
    assert not is_ours(path)
    tifffile.imwrite(path, PIXELS, description="tiepoint")
    assert not is_ours(path)


@pytest.mark.parametrize("creator", ["tiepoint", "tiepoint's rival", None])
def test_fits(creator, tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    cards = [(f"KEY{number}", number) for number in range(90)] + [("CREATOR", creator, "a note")] * bool(
        creator
    )
    parts = (
        fits.PrimaryHDU(PIXELS, fits.Header(cards)),
        fits.ImageHDU(header=fits.Header({"CREATOR": "tiepoint"})),
    )
    fits.HDUList(list(parts)).writeto(path := tmp_path / "a.fits")
    assert is_ours(path) == (creator == "tiepoint")


@pytest.mark.parametrize("name", ["geometry.npz", "refusal.json", "layout-flat.json", "onto-ome.json"])
def test_released_files(name):
    assert is_ours(RELEASED / name)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "IIII",
        '{"K": [], "format": "tiepoint", "version": 1}',
        "x,y\n1,2\n",
        "x_a,y_a,x_b,y_b,my remark\n",
        "| method | pairs |  auc |\n| --- | --: | --: |\n| sift | 5 | 1 |\n\nMy conclusions.\n",
        "Our seal reads tiepoint, CRC-32 ",
    ],
)
def test_other_text(text, tmp_path):
    (path := tmp_path / "a").write_text(text)
    assert not is_ours(path)


def test_other_arrays(tmp_path):
    np.savez(path := tmp_path / "a.npz", header="mine", keypoints=PIXELS)
    assert not is_ours(path) and not is_ours(tmp_path / "missing.npz")
