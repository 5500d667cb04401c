import cv2
import imagecodecs
import numpy as np
import PIL.Image
import pytest
from PIL import ImageCms

import tiepoint as tp
from tiepoint.formats.image.writing import write_image


def noise(dtype, *channels):
    return np.random.default_rng(0).integers(0, 4096, (20, 30, *channels)).astype(dtype)


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels"),
    [
        *[("png", dtype, channels) for dtype in ("u1", "u2") for channels in [(), (2,), (3,), (4,)]],
        *[
            ("tif", dtype, channels)
            for dtype in ("u1", "i2", "f4")
            for channels in [(), (2,), (3,), (4,), (7,)]
        ],
        *[("pnm", dtype, channels) for dtype in ("u1", "u2") for channels in [(), (3,)]],
        *[("bmp", "u1", ()), ("bmp", "u1", (3,)), ("webp", "u1", (3,)), ("webp", "u1", (4,))],
    ],
)
def test_pixels_survive(tmp_path, suffix, dtype, channels):
    pixels, path = noise(dtype, *channels)[::-1], tmp_path / f"a.{suffix}"
    write_image(pixels, path)
    np.testing.assert_array_equal(tp.read_image(path).pixels, pixels, strict=True)
    if channels == (3,):
        np.testing.assert_array_equal(cv2.imread(path, cv2.IMREAD_UNCHANGED)[..., ::-1], pixels)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2"])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_libpng_reads_a_png_of_many_chunks(tmp_path, monkeypatch, dtype, channels):
    monkeypatch.setattr("tiepoint.formats.image.encoding._PNG_CHUNK", 100)
    write_image(pixels := noise(dtype, *channels), path := tmp_path / "a.png")
    np.testing.assert_array_equal(imagecodecs.png_decode(path.read_bytes()), pixels)


@pytest.mark.parametrize(("channels", "alpha"), [(2, False), (4, False), (4, True), (5, True), (7, True)])
def test_a_tiff_keeps_what_the_channels_mean(tmp_path, channels, alpha):
    write_image(tp.Image(noise("f4", channels), alpha=alpha, nodata=-9999), tmp_path / "a.tif")
    image = tp.read_image(tmp_path / "a.tif")
    assert (image.bands, image.alpha, image.nodata) == (channels - alpha, alpha, -9999)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_a_copy_keeps_the_colour_profile(tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    PIL.Image.fromarray(noise("u1", 3)).save(tmp_path / f"a.{suffix}", icc_profile=profile)
    write_image(tp.read_image(tmp_path / f"a.{suffix}"), tmp_path / f"b.{suffix}")
    with PIL.Image.open(tmp_path / f"b.{suffix}") as copy:
        assert copy.info["icc_profile"] == profile


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.jpg", noise("u2"), "JPEG cannot hold uint16 pixels; use .png or .tif"),
        ("a.jpg", noise("u1", 4), "transparency"),
        ("a.png", noise("f4"), "float32 pixels; use .tif"),
        ("a.png", tp.Image(noise("u1", 4), alpha=False), "4 bands"),
        ("a.webp", np.zeros((1, 20_000, 3), np.uint8), "more than 16,383"),
        ("a.gif", noise("u1"), "extension"),
    ],
)
def test_a_format_that_would_lose_something_is_refused(tmp_path, name, image, cause):
    with pytest.raises(tp.TiepointError, match=cause):
        write_image(image, tmp_path / name)
    assert not list(tmp_path.iterdir())
