"""Georeferenced files, as GDAL reads them back."""

import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from rasterio.control import GroundControlPoint
from round_trips import (
    BYTES,
    CORNERS,
    COVERED,
    INSIDE,
    PLACE,
    SCENE,
    TILES,
    gdal,
    new_map,
    shift,
    shifted,
    write_map,
)

import tiepoint as tp
from tiepoint.cli import main

CLASSES = (np.digitize(SCENE, np.quantile(SCENE, [0.4, 0.7])) * 2).astype(np.uint16)
HOLE = np.ones(SCENE.shape, bool)
HOLE[64:128, 128:192] = False
POINTS = [GroundControlPoint(y, x, 500_000 + 2 * x, 4e6 - 2 * y, 0) for x, y in [(0, 0), (99, 0), (0, 99)]]


def write_tiles(bands, describe=lambda _: None, **options):
    for number, (tile, corner) in enumerate(zip(TILES, CORNERS, strict=True)):
        with new_map(f"{number}.tif", bands[tile], corner, **options) as dataset:
            describe(dataset)
    return ["1.tif", "0.tif"]


def calibrate(dataset):
    dataset.scales, dataset.offsets = (0.01, 1), (-5, 0)
    dataset.units, dataset.descriptions = ("°C", None), ("heat", "0561")
    dataset.update_tags(SENSOR="probe")
    dataset.update_tags(1, STATISTICS_MEAN="4", WAVELENGTH="11")


def assert_calibrated(dataset):
    assert (dataset.scales, dataset.offsets) == ((0.01, 1), (-5, 0))
    assert (dataset.units, dataset.descriptions) == (("°C", None), ("heat", "0561"))
    assert dataset.tags()["SENSOR"] == "probe" and dataset.tags(1) == {"WAVELENGTH": "11"}


def assert_placed(dataset):
    assert dataset.crs == PLACE["crs"] and dataset.transform.almost_equals(PLACE["transform"], 1e-3)


def test_an_aligned_map_has_its_own_bands_and_the_place_of_its_reference():
    bands = np.array([SCENE, SCENE // 2])
    with new_map("moving.tif", bands, (40, 40)) as dataset:
        calibrate(dataset)
    result = tp.align("moving.tif", write_map("reference.tif", shifted(SCENE, 4000)), output="out.tif")
    assert_array_equal(result.mask, INSIDE)
    with gdal("out.tif") as out:
        assert_placed(out)
        assert_calibrated(out)
        assert_array_equal(out.read(), shifted(bands), strict=True)
        assert_array_equal(out.dataset_mask() > 0, INSIDE)


def test_a_mosaic_keeps_values_calibration_and_place():
    bands = np.array([SCENE, SCENE // 2])
    files = write_tiles(bands, calibrate)
    with gdal("1.tif", "r+") as brighter:
        brighter.write(brighter.read() + 300)
    tp.stitch(files).save("out.tif")
    with gdal("out.tif") as out:
        assert_placed(out)
        assert_calibrated(out)
        assert_array_equal(out.dataset_mask() > 0, COVERED)
        assert np.unique((out.read() - bands)[:, COVERED]).tolist() == [0, 300]


def test_a_large_mosaic_is_tiled_and_compressed_with_overviews(all_is_large):
    result = tp.stitch(write_tiles(np.array([SCENE, SCENE // 2]), calibrate))
    result.save("out.tif")
    assert "_drawn" not in vars(result)
    with gdal("out.tif") as out:
        assert_placed(out)
        assert_calibrated(out)
        assert (out.compression.name, out.block_shapes[0], out.overviews(1)) == (
            "deflate",
            (64, 64),
            [2, 4, 8],
        )
        assert_array_equal(out.read(1), SCENE * COVERED)
        assert_array_equal(out.dataset_mask() > 0, COVERED)
    with gdal("out.tif", overview_level=0) as half:
        means = (SCENE * COVERED).reshape(100, 2, 150, 2).mean((1, 3))
        assert np.abs(half.read(1) - means).max() <= 0.5
        assert_array_equal(half.dataset_mask() > 0, COVERED[::2, ::2])
    assert_array_equal(tp.read_image("out.tif").valid(), COVERED)
    assert_array_equal(result.image[..., 0], SCENE * COVERED)


def test_tiles_of_different_scales_are_refused():
    files = write_tiles(SCENE)
    with gdal("1.tif", "r+") as other:
        other.scales = (2,)
    with pytest.raises(tp.TiepointError, match="different scales"):
        tp.stitch(files)


def test_a_mosaic_keeps_its_palette():
    colours = {k: (k, 255 - k, k, 255) for k in range(256)}
    tp.stitch(write_tiles(BYTES, lambda dataset: dataset.write_colormap(1, colours))).save("out.tif")
    with gdal("out.tif") as out:
        assert out.colormap(1) == colours
        assert_array_equal(out.read(1), BYTES * COVERED)
        assert_array_equal(out.dataset_mask() > 0, COVERED)
    assert tp.read_image("0.tif").pixels.dtype == np.uint8


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("u2", None), ("u2", 65535), ("i2", -9999), ("f4", None), ("f4", np.nan), ("f4", -np.inf)],
)
def test_fill_is_marked(dtype, nodata):
    files = write_tiles(scene := SCENE.astype(dtype), nodata=nodata)
    tp.align(write_map("whole.tif", scene, nodata=nodata), shift(), output="aligned.tif")
    tp.stitch(files).save("stitched.tif")
    for name, values, covered in ("aligned.tif", shifted(scene), INSIDE), ("stitched.tif", scene, COVERED):
        with gdal(name) as out:
            assert_array_equal(out.read_masks(1) > 0, covered)
            assert_array_equal(out.read(1)[covered], values[covered], strict=True)


def test_an_undeclared_fill_stays_out_of_real_pixels():
    heights = SCENE.astype(np.float32) / 100
    heights[:, :40] = -9999
    result = tp.align(write_map("dem.tif", heights), shift(0.5, 0.5), output="out.tif")
    with gdal("out.tif") as out:
        values = out.read(1, masked=True)
    assert out.nodata == -9999 and values.min() > 0 and values.mask[:, :40].all()
    assert_array_equal(result.mask, ~values.mask)


def test_classes_are_not_interpolated():
    bands = np.array([SCENE, CLASSES])
    tp.align(write_map("map.tif", bands), shift(0.4, 0.3), output="aligned.tif")
    tp.stitch(write_tiles(bands), exposure=True, blend=True).save("stitched.tif")
    with gdal("aligned.tif") as aligned, gdal("stitched.tif") as stitched:
        assert_array_equal(aligned.read(2), CLASSES)
        assert_array_equal(stitched.read(2), CLASSES * COVERED)
        assert (aligned.read(1) != SCENE).mean() > 0.9
    assert len(np.unique(tp.align("map.tif", shift(0.4, 0.3), interpolation="cubic").image[..., 1])) > 3


@pytest.mark.parametrize(("dtype", "base"), [("f8", 6.4e9), ("i4", -(2**30)), ("u4", 2**32 - 10**6)])
def test_wide_types_keep_their_digits(dtype, base):
    y, x = np.indices(SCENE.shape)
    tp.align(write_map("ramp.tif", (base + 10 * x + 4 * y).astype(dtype)), shift(0.5, 0.25), output="out.tif")
    with gdal("out.tif") as out:
        assert out.dtypes == (np.dtype(dtype).name,)
        assert np.abs(out.read(1) - (base + 10 * x + 4 * y - 6))[3:-3, 3:-3].max() < 0.01


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        ((np.median(SCENE) < SCENE).astype(np.uint8), {"nbits": 1}),  # GDAL gives it a palette
        (255 - BYTES, {"photometric": "miniswhite"}),
        (np.array([255 - BYTES] * 3 + [0 * BYTES]), {"photometric": "cmyk"}),
        (BYTES, {"profile": "baseline", "tfw": True}),
        (BYTES, {"driver": "PNG"}),
        (BYTES, {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
    ],
)
def test_any_reference_gives_its_place(bands, options):
    reference = write_map("reference.tif", bands, **options)
    assert tp.align(tp.read_image(reference).pixels, reference, output="out.tif")
    with gdal("out.tif") as out:
        assert_placed(out)


def test_a_world_file_alone_gives_a_place():
    write_map("a.tif", BYTES, profile="baseline", tfw=True)
    Path("a.tif.aux.xml").unlink()
    tp.align(BYTES, "a.tif", output="out.tif")
    with gdal("out.tif") as out:
        assert out.transform == PLACE["transform"]


def with_hole(kind):
    if kind == "sparse":
        layout = {"tiled": True, "blockxsize": 64, "blockysize": 64, "sparse_ok": True}
        return write_map("a.tif", SCENE * HOLE, **layout)
    if kind == "lerc":
        return write_map("a.tif", np.where(HOLE, SCENE, np.float32(np.nan)), compress="lerc")
    if kind == "early alpha":
        with new_map("a.tif", np.array([SCENE, HOLE * np.uint16(65535), SCENE])) as dataset:
            dataset.colorinterp = [rasterio.enums.ColorInterp[x] for x in ("gray", "alpha", "undefined")]
        return "a.tif"
    write_map("a.tif", SCENE, nodata=7 if kind == "mask and nodata" else None)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind != "msk"), gdal("a.tif", "r+") as dataset:
        dataset.build_overviews([2, 4])
        dataset.write_mask(HOLE)
    return "a.tif"


@pytest.mark.parametrize("kind", ["late mask", "mask and nodata", "msk", "early alpha", "lerc", "sparse"])
def test_empty_pixels_stay_empty(kind):
    assert_array_equal(tp.read_image(with_hole(kind)).valid(), HOLE)
    assert_array_equal(tp.align("a.tif", shift(), output="out.tif").mask, shifted(HOLE))
    with gdal("a.tif") as given, gdal("out.tif") as out:
        assert out.colorinterp == given.colorinterp
        valid = out.read(2) if kind == "early alpha" else out.read_masks(1)
        assert_array_equal((valid > 0) & np.isfinite(out.read(1)), shifted(HOLE))
        assert_array_equal(out.read(1)[shifted(HOLE)], shifted(SCENE)[shifted(HOLE)])


def test_control_points_follow_a_mosaic():
    write_tiles(SCENE)
    write_map("1.tif", SCENE[TILES[1]], transform=None, gcps=POINTS)
    tp.stitch(["1.tif", "0.tif"]).save("out.tif")
    with gdal("out.tif") as out:
        found, crs = out.gcps
    assert crs == PLACE["crs"]
    assert [(p.col, p.row, p.x, p.y) for p in found] == [(p.col + 110, p.row + 30, p.x, p.y) for p in POINTS]


@pytest.mark.parametrize("name", ["out.png", "out.jpg"])
def test_a_picture_has_its_place_beside_it(name):
    with new_map("a.tif", BYTES) as dataset:
        dataset.scales, dataset.units = (0.5,), ("°C",)
    tp.align("a.tif", shift(reference="a.tif"), output=name)
    with gdal(name) as out:
        assert_placed(out)
        assert (out.scales[0], out.units[0]) == (0.5, "°C")
    assert tp.open_image(name).metadata.grid.georeference.transform == PLACE["transform"]
    tp.align(BYTES, shift(reference=write_map("b.tif", BYTES, transform=None, gcps=POINTS)), output=name)
    with gdal(name) as out:
        assert [p.x for p in out.gcps[0]] == [p.x for p in POINTS] and out.gcps[1] == PLACE["crs"]
    tp.align(BYTES, shift(), output=name)
    assert not Path(f"{name}.aux.xml").exists()


def test_without_rasterio_a_place_is_copied_or_the_extra_is_named(monkeypatch):
    files, plain = write_tiles(SCENE), write_map("plain.tif", SCENE)
    world = write_map("world.tif", SCENE, profile="baseline", tfw=True)
    Path(with_hole("lerc")).rename("lerc.tif")
    with_hole("msk")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "rasterio", None)
        tp.align(SCENE, plain, output="out.tif")
        assert_array_equal(tp.read_image(world).pixels, SCENE)
        for call in (
            lambda: tp.read_image("a.tif"),
            lambda: tp.read_image("lerc.tif"),
            lambda: tp.align(SCENE, world, output="lost.tif"),
            lambda: tp.align(SCENE, plain, output="lost.png"),
            lambda: tp.stitch(files).save("lost.tif"),
        ):
            with pytest.raises(tp.TiepointError, match=r"tiepoint\[geo\]"):
                call()
    assert not list(Path().glob("lost*"))
    with gdal("out.tif") as out:
        assert_placed(out)


def test_tiles_in_different_units_are_refused():
    units = iter(["K", "°C"])
    with pytest.raises(tp.TiepointError, match=r"is in K, but .* is in °C"):
        tp.stitch(write_tiles(SCENE, lambda dataset: dataset.set_band_unit(1, next(units))))


def test_ome_refuses_a_scale():
    files = write_tiles(np.array([SCENE, SCENE]), calibrate)
    with pytest.raises(tp.TiepointError, match="cannot hold the bands' scales"):
        tp.stitch(files).save("out.ome.tif")


@pytest.mark.parametrize("blend", [False, True])
@pytest.mark.parametrize("gap", [~HOLE, np.ones_like(HOLE)])
def test_a_gap_in_one_band_leaves_the_others_in_a_mosaic(blend, gap):
    layout = tp.stitch(write_tiles(SCENE)).layout
    files = write_tiles(np.array([SCENE, np.where(gap, np.nan, SCENE)], np.float32))
    tp.stitch(files, layout=layout, blend=blend).save("out.tif")
    with gdal("out.tif") as out:
        np.testing.assert_allclose(out.read(1)[COVERED], SCENE[COVERED], 1e-5)
        assert_array_equal(np.isnan(out.read(2)), gap | ~COVERED)


@pytest.mark.parametrize("crossed", [False, True])
def test_one_tiles_no_data_value_may_be_data_in_another(crossed):
    scene = SCENE.copy()
    scene[10:14, 10:14], scene[150:154, 250:254] = 1, 2 if crossed else 3
    files = [write_map(f"{k}.tif", scene[TILES[k]], CORNERS[k], nodata=2 - k) for k in (1, 0)]
    tp.stitch(files).save("out.tif")
    with gdal("out.tif") as out:
        assert_array_equal(out.read_masks(1) > 0, COVERED)
        assert_array_equal(out.read(1)[COVERED], scene[COVERED])


def test_a_stack_takes_its_place_from_a_world_file():
    tifffile.imwrite("stack.tif", np.array([SCENE] * 5))
    Path("stack.tfw").write_text("2\n0\n0\n-2\n500001\n3999999\n")
    tp.align("stack.tif", output="out.tif")
    with gdal("out.tif") as out:
        assert out.transform == PLACE["transform"]


def test_a_replaced_image_takes_its_overviews_and_statistics_with_it(capsys):
    command = ["align", write_map("a.tif", SCENE), "a.tif", "-o", "out.tif"]
    tp.align(SCENE // 2, shift(0, 0), output="out.tif")
    with rasterio.Env(TIFF_USE_OVR=True), gdal("out.tif", "r+") as out:
        out.build_overviews([2])
    with gdal("out.tif") as out:
        out.stats()
    assert len(list(Path().glob("out.*"))) == 3 and main(command) == 0
    with gdal("out.tif") as out:
        assert not out.overviews(1) and out.stats()[0].max == SCENE.max()

    Path("out.tif.aux.xml").write_text("<PAMDataset><GeoTransform>7,1,0,7,0,-1</GeoTransform></PAMDataset>")
    assert main(command) == 2 and "out.tif.aux.xml" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0
    with gdal("out.tif") as out:
        assert_placed(out)


@pytest.mark.parametrize("options", [{}, {"profile": "baseline", "tfw": True}])
def test_the_place_of_a_turned_image_is_not_given_to_its_upright_pixels(options):
    with tifffile.TiffFile(write_map("a.tif", SCENE, **options)) as plain:
        tags = [tag.astuple() for tag in plain.pages.first.tags if tag.code > 33000]
    tifffile.imwrite("a.tif", SCENE[::-1, ::-1], extratags=[*tags, (274, 3, 1, 3)])
    with pytest.raises(tp.TiepointError, match="orientation tag"):
        tp.align(SCENE, "a.tif", output="out.tif")
