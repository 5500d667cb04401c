import io
import re
import struct
import subprocess
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageOps
import pytest
import skimage.data
import tifffile

import tiepoint as tp
from tiepoint.formats.image.opening import as_image

SUFFIXES = ["jpg", "png", "tif", "webp", "bmp", "ppm"]


def noise(*shape, top=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, top, shape).astype(dtype)


def assert_reads(path, expected):
    np.testing.assert_array_equal(tp.read_image(path).pixels, expected, strict=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("channels", [(), (3,)])
def test_agrees_with_pillow(tmp_path, suffix, channels):
    path = tmp_path / f"a.{suffix}"
    PIL.Image.fromarray(noise(41, 63, *channels)).save(path)
    assert_reads(path, np.asarray(PIL.Image.open(path)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_is_upright_as_a_viewer_shows_it(tmp_path, suffix, orientation):
    stored = np.zeros((40, 60, 3), np.uint8)
    stored[8:16, 8:24] = 255
    picture, path = PIL.Image.fromarray(stored), tmp_path / f"a.{suffix}"
    picture.getexif()[274] = orientation
    picture.save(path, exif=picture.getexif(), **({"lossless": True} if suffix == "webp" else {}))
    image = tp.read_image(path)
    assert image.orientation == orientation
    assert image.size == ((40, 60) if orientation >= 5 else (60, 40))
    np.testing.assert_array_equal(image.pixels > 127, np.asarray(PIL.ImageOps.exif_transpose(picture)) > 127)


@pytest.mark.parametrize(
    "exif", [b"Exif\0\0junk", b"Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\x09\0\0\0\0\0\0\0"]
)
def test_meaningless_exif_leaves_the_pixels_as_stored(tmp_path, exif):
    PIL.Image.fromarray(noise(40, 60)).save(tmp_path / "a.jpg", exif=exif)
    image = tp.read_image(tmp_path / "a.jpg")
    assert (image.size, image.orientation) == ((60, 40), 1)


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_png_keeps_sixteen_bits(tmp_path, channels):
    pixels = noise(9, 7, *channels, top=4096, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert_reads(tmp_path / "a.png", pixels)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize(
    "layout", [{"byteorder": ">"}, {"bigtiff": True, "tile": (16, 16), "compression": "zlib"}]
)
def test_tiff_keeps_its_type(tmp_path, dtype, channels, layout):
    pixels = noise(20, 37, *channels, top=4096, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb" if channels else "minisblack", **layout)
    assert_reads(tmp_path / "a.tif", pixels)


def test_tiff_layouts(tmp_path):
    path, pixels = tmp_path / "a.tif", noise(5, 9, 3)
    tifffile.imwrite(path, pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert_reads(path, pixels)
    tifffile.imwrite(path, pixels, photometric="minisblack")
    assert_reads(path, pixels)
    tifffile.imwrite(path, pixels[..., 0], photometric="miniswhite")
    assert_reads(path, 255 - pixels[..., 0])
    tifffile.imwrite(path, np.full((16, 16, 3), (200, 90, 20), np.uint8), compression="jpeg")
    np.testing.assert_allclose(tp.read_image(path).pixels[8, 8], (200, 90, 20), atol=2)


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_pnm_keeps_sixteen_bits(tmp_path, binary, channels):
    pixels, path = noise(9, 7, *channels, top=4096, dtype=np.uint16), tmp_path / "a.pnm"
    cv2.imwrite(path, pixels[..., ::-1] if channels else pixels, [cv2.IMWRITE_PXM_BINARY, binary])
    assert_reads(path, pixels)


@pytest.mark.parametrize(
    ("mode", "suffix", "shown"),
    [
        *[("1", suffix, "L") for suffix in ("png", "tif", "bmp", "pbm")],
        *[("P", suffix, "RGB") for suffix in ("png", "bmp")],
        *[("CMYK", suffix, "RGB") for suffix in ("jpg", "tif")],
        *[(mode, suffix, mode) for mode in ("LA", "RGBA") for suffix in ("png", "tif")],
        ("RGBA", "webp", "RGBA"),
    ],
)
def test_colour_modes(tmp_path, mode, suffix, shown):
    path = tmp_path / f"a.{suffix}"
    PIL.Image.fromarray(noise(16, 24, 4)).convert("RGBA" if "A" in mode else "RGB").convert(mode).save(path)
    assert_reads(path, np.asarray(PIL.Image.open(path).convert(shown)))


@pytest.mark.parametrize("options", [{"progressive": True}, {"keep_rgb": True}, {"restart_marker_rows": 1}])
def test_jpeg_variants(tmp_path, options):
    PIL.Image.fromarray(noise(41, 63, 3)).save(tmp_path / "a.jpg", **options)
    with (tmp_path / "a.jpg").open("ab") as file:
        file.write(b"what a phone appends")
    assert_reads(tmp_path / "a.jpg", np.asarray(PIL.Image.open(tmp_path / "a.jpg")))


def test_a_jpeg_may_have_padding_between_its_segments(tmp_path):
    PIL.Image.fromarray(noise(41, 63, 3)).save(path := tmp_path / "a.jpg", comment=b"\xff\xc0\xff\xda")
    expected = np.asarray(PIL.Image.open(path))
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\xff\xff\xdb", 1))
    assert_reads(path, expected)


@pytest.mark.process
def test_a_plain_jpeg_loads_no_other_format_and_no_drawing(tmp_path):
    PIL.Image.fromarray(noise(8, 8)).save(path := tmp_path / "a.jpg")
    script = (
        "import sys, tiepoint as tp, tiepoint.formats.image.writing; "
        "tp.save, tp.load, tp.read_image(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert "decoding" in loaded and not re.findall(
        r"PIL|numba|tiff|astropy|rasterio|\.(?:archive|regions)|canvas", loaded
    )


def test_palettes(tmp_path):
    picture = PIL.Image.fromarray(noise(16, 24, 3)).convert("P")
    picture.save(tmp_path / "a.tif")
    np.testing.assert_array_equal(tp.read_image(tmp_path / "a.tif").pixels, picture.convert("RGB"))
    picture.save(tmp_path / "a.png", transparency=picture.getpixel((0, 0)))
    np.testing.assert_array_equal(tp.read_image(tmp_path / "a.png").pixels[0, :2, 3], [0, 255])


def test_any_name(tmp_path):
    path = tmp_path / "Öl 图" / "é.JPG"
    path.parent.mkdir()
    PIL.Image.fromarray(noise(5, 6)).save(path, "PNG")
    assert_reads(path, noise(5, 6))
    assert tp.read_image(path).name == str(path)


def refusal(path):
    with pytest.raises(tp.TiepointError) as caught:
        tp.read_image(path)
    assert path.name in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_unreadable_files_name_the_cause(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("<html>")
    tifffile.imwrite(tmp_path / "raw.dng", noise(8, 8, 3), subfiletype=1)
    assert "only a preview" in refusal(tmp_path / "raw.dng")
    assert "no such file" in refusal(tmp_path / "é.jpg")
    assert "is a directory" in refusal(tmp_path)
    assert "is empty" in refusal(tmp_path / "empty.jpg")
    assert "none of JPEG" in refusal(tmp_path / "text.jpg")


@pytest.mark.parametrize("name", [*SUFFIXES, "deep.png", "deep.tif", "deep.ppm"])
@pytest.mark.parametrize("share", [0.003, 0.5, 0.95])
def test_truncated_files_are_refused(tmp_path, name, share):
    path = tmp_path / f"a.{name}"
    cv2.imwrite(path, noise(90, 120, 3, dtype=np.uint16 if "deep" in name else np.uint8))
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_download_that_was_left_as_zeros_is_refused(tmp_path, progressive):
    whole, path = io.BytesIO(), tmp_path / "a.jpg"
    PIL.Image.fromarray(noise(90, 120)).save(whole, "JPEG", progressive=progressive)
    path.write_bytes(whole.getvalue()[:3000] + bytes(100_000))
    assert "truncated" in refusal(path)
    path.write_bytes(whole.getvalue() + bytes(100_000))
    assert np.array_equal(tp.read_image(path).pixels, PIL.Image.open(whole))


def test_a_thumbnail_does_not_hide_truncation(tmp_path):
    thumbnail, whole = io.BytesIO(), io.BytesIO()
    PIL.Image.fromarray(noise(8, 8)).save(thumbnail, "JPEG")
    PIL.Image.fromarray(noise(90, 120)).save(whole, "JPEG", comment=thumbnail.getvalue())
    (tmp_path / "a.jpg").write_bytes(whole.getvalue()[:-500])
    assert "truncated" in refusal(tmp_path / "a.jpg")


def test_bombs_are_refused_by_their_header(tmp_path):
    png = bytearray(imagecodecs.png_encode(noise(4, 4)))
    png[16:24] = struct.pack(">II", 90_000, 80_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    tifffile.imwrite(tmp_path / "a.tif", noise(4, 5))
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(90_000)
        tiff.pages.first.tags["ImageLength"].overwrite(80_000)
    for name in ("a.png", "a.tif"):
        assert "90000 × 80000 pixels are over the limit of 1,000,000,000" in refusal(tmp_path / name)


def test_as_image():
    image = as_image(noise(4, 5))
    assert image.size == (5, 4)
    assert as_image(image) is image
    for wrong in (None, noise(5), noise(4, 5, 7), noise(0, 5), [[1, 2], [3]]):
        with pytest.raises(tp.TiepointError):
            as_image(wrong)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_twelve_bits(tmp_path, camera, channels):
    pixels = np.dstack([camera[:64, 200:280] * np.uint16(16)] * (channels or (1,))[0]).reshape(
        64, 80, *channels
    )
    data = imagecodecs.jpeg8_encode(pixels, level=100, bitspersample=12)
    (tmp_path / "a.jpg").write_bytes(data)
    np.testing.assert_allclose(tp.read_image(tmp_path / "a.jpg").pixels, pixels, atol=3)
    (tmp_path / "a.jpg").write_bytes(data[:-200])
    assert "truncated" in refusal(tmp_path / "a.jpg")
    tifffile.imwrite(tmp_path / "a.tif", pixels, bitspersample=12)
    assert_reads(tmp_path / "a.tif", pixels)


@pytest.mark.parametrize("mode", ["LAB", "YCbCr"])
def test_other_colour_spaces_become_rgb(tmp_path, mode):
    pixels = skimage.data.astronaut()[:64, 100:200]
    PIL.Image.fromarray(pixels).convert(mode).save(tmp_path / "a.tif")
    assert np.abs(tp.read_image(tmp_path / "a.tif").pixels - pixels.astype(float)).mean() < 1.5


def exif_with(**tags):
    exif = PIL.Image.Exif()
    exif[274] = 6
    exif.get_ifd(0x8769).update({PIL.ExifTags.Base[name].value: value for name, value in tags.items()})
    return exif.tobytes()


SENSOR = {"FocalLength": 50.0, "FocalPlaneXResolution": 100.0, "FocalPlaneResolutionUnit": 3}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize(
    ("tags", "focal"),
    [
        ({"FocalLengthIn35mmFilm": 28, "FocalLength": 4.2}, 280),
        (SENSOR, 500),
        ({**SENSOR, "ExifImageWidth": 720, "ExifImageHeight": 480}, 250),  # halved since it was taken
        ({"FocalLength": 50.0, "FocalPlaneXResolution": 254.0}, 500),
        ({"FocalLength": 4.2}, None),
        ({"FocalLengthIn35mmFilm": 0}, None),
        ({**SENSOR, "FocalPlaneXResolution": 1e6}, None),
    ],
)
def test_focal_length_in_pixels(tmp_path, suffix, tags, focal):
    PIL.Image.new("RGB", (360, 240)).save(tmp_path / f"a.{suffix}", exif=exif_with(**tags))
    image = tp.read_image(tmp_path / f"a.{suffix}")
    assert (image.size, image.focal) == ((240, 360), pytest.approx(focal))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_is_turned_once(tmp_path, orientation):
    pillow_heif = pytest.importorskip("pillow_heif")
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[8:24, 8:40] = 255
    picture, exif = PIL.Image.fromarray(stored), PIL.Image.Exif()
    exif.load(exif_with(FocalLengthIn35mmFilm=36))
    exif[274] = picture.getexif()[274] = orientation
    pillow_heif.encode("RGB", (96, 64), stored.tobytes(), tmp_path / "a.heic", exif=exif.tobytes())
    image = tp.read_image(tmp_path / "a.heic")
    assert (image.orientation, image.focal) == (orientation, pytest.approx(96))
    np.testing.assert_array_equal(image.pixels > 127, np.asarray(PIL.ImageOps.exif_transpose(picture)) > 127)


def test_heic_keeps_its_depth_and_names_its_extra(tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    ramp, path = np.tile(np.arange(512, dtype=np.uint16) * 128, (64, 1)), tmp_path / "a.heic"
    pillow_heif.encode("I;16", (512, 64), ramp.tobytes(), path, quality=-1)
    np.testing.assert_allclose(tp.read_image(path).pixels, ramp, atol=64)
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert "truncated" in refusal(path)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "tiepoint[heic]" in refusal(path)
