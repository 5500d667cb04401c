"""Bands, pages and pixels without data."""

import numpy as np
import PIL.Image
import pytest
import rasterio
import tifffile

import tiepoint as tp
from tiepoint.formats.image.opening import open_image

ITEMS = '<GDALMetadata><Item name="a">b</Item></GDALMetadata>'


def noise(*shape):
    return np.random.default_rng(0).integers(1, 4096, shape).astype(np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    ("photometric", "extras", "bands", "alpha"),
    [
        ("rgb", [0], 4, False),
        ("rgb", [1], 3, True),
        ("rgb", [2], 3, True),
        ("rgb", [0, 2], 4, True),
        ("minisblack", [0], 2, False),
        ("minisblack", [2], 1, True),
        ("minisblack", [0] * 3, 4, False),
        ("minisblack", [0] * 39, 40, False),
    ],
)
def test_the_file_says_what_is_alpha(path, planar, photometric, extras, bands, alpha):
    pixels = noise(20, 30, bands + alpha)
    pixels[:, :10, -1] = 0
    stored = pixels if planar == "contig" else np.moveaxis(pixels, 2, 0)
    tifffile.imwrite(path, stored, photometric=photometric, extrasamples=extras, planarconfig=planar)
    image = tp.read_image(path)
    np.testing.assert_array_equal(image.pixels, pixels, strict=True)
    assert (image.bands, image.alpha, image.valid().sum()) == (bands, alpha, 400 if alpha else 600)


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {"imagej": True, "truncate": True}])
def test_a_microscopes_channels_are_bands_and_its_frames_pages(path, kind):
    stack = noise(3, 2, 20, 30)
    tifffile.imwrite(path, stack, metadata={"axes": "TCYX"}, byteorder=">", **kind)
    for page in range(3):
        image = tp.read_image(path, page=page)
        np.testing.assert_array_equal(image.pixels, np.dstack(stack[page]), strict=True)
        assert not image.alpha
    with pytest.raises(tp.TiepointError, match=r"a\.tif.*no page 3: they count from 0 to 2"):
        tp.read_image(path, page=3)


def test_pages_may_differ_and_overviews_are_none(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(noise(40, 60), metadata=None)
        tiff.write(noise(20, 30), subfiletype=1, metadata=None)
        tiff.write(noise(25, 35, 3), metadata=None)
    assert [tp.read_image(path, page=k).pixels.shape for k in (0, 1)] == [(40, 60), (25, 35, 3)]


def test_an_array_saved_without_its_axes(path):
    tifffile.imwrite(path, noise(40, 60, 7), photometric="minisblack")
    np.testing.assert_array_equal(tp.read_image(path).pixels, noise(40, 60, 7))


def test_each_file_of_an_ome_set_gives_its_own_tile(tmp_path):
    images = "".join(
        f'<Image ID="Image:{k}"><Pixels ID="Pixels:{k}" DimensionOrder="XYCZT" Type="uint16" SizeX="30" '
        f'SizeY="20" SizeC="1" SizeZ="1" SizeT="1"><Channel ID="Channel:{k}:0" SamplesPerPixel="1"/>'
        f'<TiffData IFD="0" PlaneCount="1"><UUID FileName="{k}.ome.tif">urn:uuid:{k}</UUID></TiffData>'
        "</Pixels></Image>"
        for k in range(2)
    )
    for k, tile in enumerate(tiles := noise(2, 20, 30)):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{k}">{images}</OME>'
        tifffile.imwrite(tmp_path / f"{k}.ome.tif", tile, description=xml, metadata=None)
    np.testing.assert_array_equal([tp.read_image(tmp_path / f"{k}.ome.tif").pixels for k in (0, 1)], tiles)
    np.testing.assert_array_equal([open_image(tmp_path / f"{k}.ome.tif").read() for k in (0, 1)], tiles)


def test_features_come_from_the_chosen_band(path, camera):
    bands = np.dstack([np.roll(camera[:200, :200], 30 * k, 1) for k in range(6)])
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")
    image = tp.read_image(path, band=4)
    assert image.pixels.shape == bands.shape
    np.testing.assert_array_equal(tp.detect(image).xy, tp.detect(bands[..., 4]).xy)
    np.testing.assert_array_equal(tp.detect(bands).xy, tp.detect(bands.mean(2)).xy)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"band": 3}, "no band 3: they count from 0 to 2"),
        ({"band": -1}, "whole number"),
        ({"band": "red"}, "whole number"),
        ({"page": 1}, "no page 1"),
        ({"page": -1}, "whole number"),
        ({"nodata": "0"}, "must be a number"),
    ],
)
def test_bad_choices(tmp_path, options, cause):
    PIL.Image.new("RGBA", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(tp.TiepointError, match=cause):
        tp.read_image(tmp_path / "a.png", **options)


def test_channels_first_is_refused():
    with pytest.raises(tp.TiepointError, match="channels last"):
        tp.Image(noise(3, 40, 60))


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        ("u1", "0"),
        ("i2", "-9999"),
        ("u2", "65535"),
        ("f4", "-3.40282346638529e+38"),
        ("f4", "0.1"),
        ("f8", "nan"),
    ],
)
def test_gdal_nodata_is_a_mask(path, camera, dtype, text):
    pixels = np.dstack([camera[:256, :256] | 1] * 3).astype(dtype)
    pixels[:, :128] = float(text)
    tifffile.imwrite(path, pixels, photometric="rgb", extratags=[(42113, 2, 0, text)])
    assert tp.read_image(path).valid().sum() == 128 * 256
    assert tp.detect(path).xy[:, 0].min() > 128


def test_one_band_at_the_nodata_value_is_still_data():
    pixels = np.array([[(0, 0, 0), (0, 9, 0), (9, 9, 9)]], np.uint8)
    assert tp.Image(pixels, nodata=0).valid().tolist() == [[False, True, True]]
    assert tp.Image(pixels, nodata=0, band=0).valid().tolist() == [[False, False, True]]
    assert tp.Image(pixels, nodata=-9999).valid().all()


def test_a_mask_page_and_a_palettes_nodata_become_alpha(path):
    indices = (noise(24, 32) % 4).astype(np.uint8)
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.full((24, 32, 3), 90, np.uint8), compression="jpeg", metadata=None)
        tiff.write(indices > 0, subfiletype=4, photometric="mask", metadata=None)
    np.testing.assert_array_equal(tp.read_image(path).valid(), indices > 0)
    tifffile.imwrite(path, indices, colormap=noise(3, 256), extratags=[(42113, 2, 0, "2")])
    np.testing.assert_array_equal(tp.read_image(path).valid(), indices != 2)


def test_too_many_bands_are_refused_by_the_header(path):
    tifffile.imwrite(path, noise(4, 5, 200), photometric="minisblack", planarconfig="contig", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(20_000)
    with pytest.raises(tp.TiepointError, match=r"149\.0 GiB, over the limit of 8 GiB"):
        tp.read_image(path)


@pytest.mark.parametrize("huge", [100, 10**6])
@pytest.mark.parametrize("storage", [{}, {"tile": (16, 16), "compression": "zlib"}])
def test_a_moved_geotiff_keeps_its_mask_page_as_alpha(path, monkeypatch, huge, storage):
    monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", huge)
    pixels, known = noise(24, 35, 3), noise(24, 35) % 4 > 0
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, photometric="rgb", metadata=None, extratags=[(42112, 2, 0, ITEMS)], **storage)
        tiff.write(known, subfiletype=4, photometric="mask", metadata=None, **storage)
    same = tp.Transform(matrices=np.eye(3)[None], moving_size=(35, 24), size=(35, 24))
    tp.align(path, same, output=(copy := path.with_name("copy.tif")))
    np.testing.assert_array_equal(tp.read_image(copy).valid(), known)
    np.testing.assert_array_equal(tp.read_image(copy).pixels[known, :3], pixels[known])
    with rasterio.open(copy) as dataset:
        assert dataset.count == 3 and dataset.tags()["a"] == "b"
        np.testing.assert_array_equal(dataset.dataset_mask() > 0, known)
