"""What a resampled photograph still says about its camera."""

import numpy as np
import PIL.Image
import pytest
import tifffile
from mosaics import rotation, view
from PIL.TiffImagePlugin import IFDRational

import tiepoint as tp
from tiepoint.formats.image.capture import capture_of

PITCH = {37386: IFDRational(88, 10), 41486: IFDRational(100), 41488: 3, 40962: 120, 40963: 80}


def shot(path, pixels, lens, orientation=1):
    exif = PIL.Image.Exif()
    exif.update({271: "Maker", 272: "Model 1", 274: orientation})
    exif[34665] = {36867: "2024:05:06 07:08:09", 37500: b"offsets", **lens}
    exif[34853] = {1: "S", 2: (12.0, 30.0, 0.0), 3: "E", 4: (45.0, 15.0, 0.0), 6: IFDRational(1205, 10)}
    PIL.Image.fromarray(pixels).save(path, exif=exif)
    return path


def resample(source, output, matrix, size):
    old = tp.read_image(source).size
    tp.align(source, tp.Transform(matrices=np.array([matrix]), moving_size=old, size=size), output=output)
    return tp.read_image(output)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("lens", [PITCH, {41989: 24}])
def test_position_and_focal_length_are_kept_and_the_image_is_upright(tmp_path, camera, suffix, lens):
    source = shot(tmp_path / "a.jpg", np.dstack([camera[:80, :120]] * 3), lens, orientation=6)
    focal = tp.read_image(source).focal
    for name, scale, size in ("b", 2, (80, 120)), ("c", 1, (40, 60)):
        output = tmp_path / f"{name}.{suffix}"
        image, focal = resample(source, output, np.diag([scale, scale, 1.0]), size), focal * scale
        assert image.size == size and image.orientation == 1 and image.focal == pytest.approx(focal, rel=1e-3)
        assert capture_of(image)[:2] == ("Maker Model 1", (-12.5, 45.25, 120.5))
        with PIL.Image.open(output) as picture:
            tags = picture.getexif().get_ifd(34665)
        assert tags[36867] == "2024:05:06 07:08:09" and 37500 not in tags
        source = output


def test_a_bigtiff_and_a_tiled_one_hold_the_tags_too(tmp_path, camera, monkeypatch):
    source = shot(tmp_path / "a.png", camera[:80, :120] * np.uint16(200), PITCH)
    monkeypatch.setattr("tiepoint.formats.image.tiff.writing._CLASSIC_BYTES", 0)
    monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 1000)
    resample(source, tmp_path / "b.tif", np.eye(3), (120, 80))
    image = resample(tmp_path / "b.tif", tmp_path / "c.tif", np.eye(3), (120, 80))
    np.testing.assert_array_equal(image.pixels, camera[:80, :120] * np.uint16(200))
    with tifffile.TiffFile(tmp_path / "c.tif") as tiff:
        assert tiff.is_bigtiff and tiff.pages.first.tags.valueof("GPSTag")["GPSLatitudeRef"] == "S"
    assert image.focal == pytest.approx(88)


@pytest.mark.parametrize(
    ("lens", "matrix"),
    [(PITCH, [[1, 0, 0], [0, 1, 0], [4e-3, 0, 1]]), ({37386: IFDRational(9)}, np.diag([2.0, 2, 1]))],
)
def test_a_focal_length_that_would_mislead_is_dropped(tmp_path, camera, lens, matrix):
    resample(shot(tmp_path / "a.jpg", camera[:80, :120], lens), tmp_path / "b.jpg", matrix, (120, 80))
    with PIL.Image.open(tmp_path / "b.jpg") as picture:
        assert set(picture.getexif().get_ifd(34665)) == {36867}


def test_a_panorama_keeps_its_place_but_no_focal_length(tmp_path):
    files = [shot(tmp_path / f"{yaw}.jpg", view(rotation(yaw)), {41989: 28}) for yaw in (0, 30)]
    tp.stitch(files).save(tmp_path / "all.jpg")
    assert capture_of(image := tp.read_image(tmp_path / "all.jpg")).position and image.focal is None
