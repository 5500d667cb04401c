"""TIFF tiles give a TIFF of their own kind."""

import pickle

import numpy as np
import pytest
import rasterio
import tifffile
from mosaics import texture

import tiepoint as tp

SCENE = (texture((200, 300)) * 9000 + 500).astype(np.uint16)
WINDOWS = [np.s_[..., 30:, 110:], np.s_[..., :170, :190]]


def stitched(folder, scene, name="tif", **options):
    for number, window in enumerate(WINDOWS):
        tifffile.imwrite(folder / f"{number}.{name}", scene[window], **options)
    result = pickle.loads(pickle.dumps(tp.stitch([folder / f"{number}.{name}" for number in (0, 1)])))
    result.save(folder / f"all.{name}")
    return result, tifffile.TiffFile(folder / f"all.{name}")


def test_stacks_keep_every_plane_and_their_calibration(tmp_path):
    scene = SCENE + 100 * np.arange(6, dtype=np.uint16).reshape(3, 2, 1, 1)
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2.5}
    result, tiff = stitched(tmp_path, scene, imagej=True, resolution=(4, 4), metadata=metadata)
    with tiff:
        assert tiff.series[0].axes == "ZCYX" and tiff.pages.first.resolution == (4, 4)
        assert (tiff.imagej_metadata["unit"], tiff.imagej_metadata["spacing"]) == ("um", 2.5)
        np.testing.assert_array_equal(tiff.asarray(), scene * result.mask)
    np.testing.assert_array_equal(result.image, scene * result.mask)
    result.save(tmp_path / "rig.json")
    tp.save(result, tmp_path / "report.html", images=result.files)
    assert "<img" in result._repr_html_()
    with pytest.raises(tp.TiepointError, match="a stack needs a"):
        result.save(tmp_path / "all.png")
    assert tp.open_image(result.files[0], band=1).folded().header.band == 3
    pages = [tp.read_image(file, page=1) for file in result.files]
    assert tp.stitch(pages).image.shape == (200, 300, 2)


def test_three_named_channels_do_not_become_a_colour_photograph(tmp_path):
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.3, "Channel": {"Name": ["DAPI", "GFP", "RFP"]}}
    result, tiff = stitched(
        tmp_path, np.array([SCENE] * 3), "ome.tif", photometric="minisblack", metadata=metadata
    )
    with tiff:
        assert tiff.series[0].axes == "CYX" and result.image.shape == (200, 300, 3)
        assert 'Name="GFP"' in tiff.ome_metadata and 'PhysicalSizeX="0.3"' in tiff.ome_metadata


@pytest.mark.parametrize(
    "tags",
    [
        {33550: (2, 2, 0), 33922: (0, 0, 0, 1000, 5000, 0)},
        {34264: (2, 0, 0, 1000, 0, -2, 0, 5000, *[0] * 7, 1)},
    ],
)
def test_the_first_tile_places_the_mosaic_on_the_earth(tmp_path, tags):
    stitched(tmp_path, SCENE, extratags=[(key, 12, len(x), x) for key, x in tags.items()])[1].close()
    with rasterio.open(tmp_path / "all.tif") as mosaic:
        assert mosaic.transform[:6] == pytest.approx((2, 0, 780, 0, -2, 5060))
