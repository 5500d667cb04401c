"""Ordinary pictures and bare arrays, as Pillow and OpenCV read them back."""

import struct
import sys
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from numpy.testing import assert_array_equal
from round_trips import BYTES, COVERED, INSIDE, SCENE, TILES, gdal, new_map, shift, shifted, write_map

import tiepoint as tp
from tiepoint.formats.authorship import is_ours
from tiepoint.formats.image import encoding
from tiepoint.formats.image.kinds import IMAGE_SUFFIXES

RGB = np.dstack([BYTES, 255 - BYTES, BYTES[::-1]])
MOVED = shifted(RGB.transpose(2, 0, 1)).transpose(1, 2, 0)


@pytest.mark.parametrize("name", ["out.png", "out.webp"])
def test_fill_is_transparent(name):
    assert_array_equal(tp.align(RGB, shift(), output=name).image, MOVED)
    with PIL.Image.open(name) as out:
        assert_array_equal(out, np.dstack([MOVED, INSIDE * 255]))
    tp.align(RGB, shift(0, 0), output=name)
    with PIL.Image.open(name) as out:
        assert out.mode == "RGB"


def test_a_mask_page_does_not_trouble_plain_readers():
    tp.align(RGB, shift(), output="out.tif")
    with PIL.Image.open("out.tif") as out, gdal("out.tif") as dataset:
        for pixels in out, tifffile.imread("out.tif"), cv2.imread("out.tif")[..., ::-1]:
            assert_array_equal(pixels, MOVED)
        assert_array_equal(dataset.dataset_mask() > 0, INSIDE)


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_every_format_that_is_written_is_known_as_ours(suffix):
    tp.align(BYTES if suffix == ".pgm" else RGB, shift(), output=f"out{suffix}")
    assert is_ours(f"out{suffix}")


def test_an_animation_is_a_stack():
    frames = [PIL.Image.fromarray(x) for x in (BYTES[:190, :290], BYTES[3:193, 5:295])]
    frames[0].save("a.gif", save_all=True, append_images=frames[1:], duration=40)
    assert_array_equal(tp.read_image("a.gif", page=1).pixels, frames[1].convert("RGB"))
    assert tp.align("a.gif", output="out.tif")
    assert_array_equal(tifffile.imread("out.tif")[..., 0], np.array([BYTES, BYTES * INSIDE])[:, :190, :290])


@pytest.mark.parametrize("pixels", [RGB, SCENE, np.dstack([SCENE] * 3), np.dstack([SCENE] * 5)])
@pytest.mark.parametrize("codec", ["JP2", "J2K"])
def test_jpeg_2000_keeps_its_depth_and_bands(pixels, codec):
    options = {"driver": "JP2OpenJPEG", "codec": codec, "reversible": True, "quality": 100}
    path = Path(write_map("a.jp2", np.atleast_3d(pixels).transpose(2, 0, 1), **options))
    assert_array_equal(tp.read_image(path).pixels, pixels, strict=True)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(tp.TiepointError, match="truncated"):
        tp.read_image(path)


def test_floats_without_a_photometric_tag_are_not_inverted():
    tifffile.imwrite(path := Path("a.tif"), scene := SCENE / np.float32(1e4), byteorder="<")
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<HHI", 262, 3, 1), struct.pack("<HHI", 263, 3, 1), 1)
    )
    assert_array_equal(tp.read_image(path).pixels, scene)


def test_premultiplied_alpha_is_straightened_for_a_png():
    pixels = np.dstack([RGB // 3, np.full_like(BYTES, 85)])
    tifffile.imwrite("a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    for name in "out.png", "out.tif":
        tp.align("a.tif", shift(0, 0), output=name)
        with PIL.Image.open(name) as out:
            assert_array_equal(out, np.dstack([RGB // 3 * 3, pixels[..., 3]]))


def test_a_palette_of_one_bit_or_with_alpha_is_read():
    bits = (np.median(SCENE) < SCENE).astype(np.uint8)
    with new_map("bits.tif", bits, nbits=1) as dataset:
        dataset.write_colormap(1, {0: (255, 0, 0), 1: (0, 0, 200)})
    assert_array_equal(
        tp.read_image("bits.tif").pixels, np.uint8([(255, 0, 0), (0, 0, 200)])[bits], strict=True
    )
    picture = PIL.Image.fromarray(RGB).quantize().convert("PA")
    picture.putalpha(PIL.Image.fromarray(BYTES))
    picture.save("alpha.tif")
    assert_array_equal(tp.read_image("alpha.tif").pixels, np.asarray(picture.convert("RGBA")), strict=True)


def test_a_fourth_channel_means_the_same_to_every_call():
    infrared = np.where(COVERED, BYTES, 0)
    bands, cutout = np.dstack([RGB, infrared]), np.dstack([RGB, COVERED * np.uint8(255)])
    matrix = shift(0.5, 0.5).matrices[0]
    for pixels, alpha in (bands, False), (cutout, True):
        stated = tp.Image(pixels, alpha=alpha)
        assert_array_equal(tp.detect(pixels).xy, tp.detect(stated).xy)
        assert_array_equal(tp.warp(pixels, matrix, BYTES.shape), tp.warp(stated, matrix, BYTES.shape))
        assert_array_equal(tp.align(pixels, shift(0, 0)).mask, COVERED | (not alpha))


def test_a_pillow_image_has_the_coordinates_of_its_path():
    exif = PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray(RGB).save("a.png", exif=exif)
    with PIL.Image.open("a.png") as picture:
        for given in picture, PIL.ImageOps.exif_transpose(picture):
            assert_array_equal(tp.open_image(given).read(), tp.read_image("a.png").pixels)


def test_each_image_may_have_its_own_band():
    moving, reference = np.dstack([SCENE[::-1], SCENE]), np.dstack([shifted(SCENE, 4000), SCENE[:, ::-1]])
    assert_array_equal(tp.align(moving, reference, band=(1, 0)).image[..., 1], shifted(SCENE))


def test_only_photographs_have_their_exposure_evened():
    def jump(scene, **options):
        tiles = [scene[TILES[0]], scene[TILES[1]] // 5 * 4]
        ratios = tp.stitch(tiles, **options).image / scene
        return ratios[:30, :110].mean() / ratios[170:, 190:].mean()

    assert jump(SCENE) == pytest.approx(1.25, abs=0.01)
    assert jump(BYTES) < 1.15 and jump(SCENE, exposure=True) < 1.15


def test_a_label_picture_of_pure_colours_gains_no_new_ones():
    colours = np.uint8([(0, 0, 0), (255, 0, 0), (0, 255, 0), (128, 0, 255)])
    labels = colours[np.digitize(SCENE, np.quantile(SCENE, [0.25, 0.5, 0.75]))]
    moved = tp.warp(labels, [[1, 0.01, 0.5], [-0.01, 1, 0.5]], SCENE.shape)
    assert_array_equal(np.unique(moved.reshape(-1, 3), axis=0), np.unique(colours, axis=0))


@pytest.mark.parametrize("source", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.bmp", "out.tif"])
def test_a_scan_keeps_its_resolution(source, name):
    PIL.Image.fromarray(BYTES).save(source, dpi=(600, 300))
    tp.align(source, shift(reference=source), output=name)
    with PIL.Image.open(name) as out:
        assert out.info["dpi"] == pytest.approx((600, 300), abs=0.02)


def test_a_pixel_size_lies_beside_a_picture(monkeypatch):
    tifffile.imwrite("a.tif", BYTES, imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    tp.align("a.tif", shift(reference="a.tif"), output="out.png")
    with gdal("out.png") as out:
        assert out.tags(ns="tiepoint") == {"PIXEL_WIDTH": "0.25 µm", "PIXEL_HEIGHT": "0.5 µm"}
        out.stats()  # GDAL writes the file anew
    monkeypatch.setitem(sys.modules, "rasterio", None)
    tp.align(BYTES, shift(reference="out.png"), output="back.ome.tif")
    with tifffile.TiffFile("back.ome.tif") as back:
        assert 'PhysicalSizeX="0.25"' in back.ome_metadata and 'PhysicalSizeY="0.5"' in back.ome_metadata


def test_a_pixel_size_outlasts_the_resolution_of_a_reference():
    tifffile.imwrite("a.tif", BYTES, resolution=(20_000, 20_000), resolutionunit="centimeter")
    PIL.Image.fromarray(BYTES).save("b.png", dpi=(300, 300))
    tp.align("a.tif", shift(reference="b.png"), output="out.tif")
    with PIL.Image.open("out.tif") as out:
        assert out.info["dpi"] == pytest.approx((50_800, 50_800))


def test_a_picture_that_fails_is_named_and_leaves_nothing_beside_it():
    source, taken = write_map("a.tif", BYTES), Path("out.png")
    taken.write_bytes(b"kept")
    taken.chmod(0o444)
    with pytest.raises(tp.TiepointError, match=r"^cannot write 'out.png': it is read-only"):
        encoding.write(tp.open_image(source), taken)
    assert sorted(path.name for path in Path().iterdir()) == ["a.tif", "out.png"]
