"""FITS files, as astropy reads them back."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_array_equal
from round_trips import BYTES, CORNERS, COVERED, INSIDE, SCENE, TILES, gdal, shift, shifted, write_map

import tiepoint as tp
from tiepoint.cli import main
from tiepoint.formats.authorship import is_ours

PROBES = np.array([(0, 0), (299, 10), (150, 199)]).T


def header(corner=(0, 0), **cards):
    sky = WCS(naxis=2)
    sky.wcs.ctype, sky.wcs.crval = ["RA---TAN", "DEC--TAN"], [83.8, -5.4]
    sky.wcs.crpix, sky.wcs.cd = np.subtract((150, 100), corner), [[-3e-4, 1e-4], [1e-4, 3e-4]]
    made = sky.to_header()
    made.update(cards)
    return made


def miss(path, pixels=PROBES):
    """In arcseconds, between where a file puts some pixels and where the scene's probes are."""
    found = WCS(fits.getheader(path), naxis=2).pixel_to_world(*pixels)
    return found.separation(WCS(header()).pixel_to_world(*PROBES)).arcsec.max()


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_every_type_keeps_its_values_and_marks_its_fill(dtype):
    fits.writeto("a.fits", scene := (BYTES // 2).astype(dtype))
    assert_array_equal(tp.read_image("a.fits").pixels, scene, strict=True)
    tp.align("a.fits", shift(), output="out.fits")
    with fits.open("out.fits", do_not_scale_image_data=True) as (out,):
        out.verify("exception")
        assert out.header["BITPIX"] == fits.getheader("a.fits")["BITPIX"]
        assert_array_equal(np.isnan(out.data) | (out.data == out.header.get("BLANK")), ~INSIDE)
    assert_array_equal(fits.getdata("out.fits", ignore_blank=True)[INSIDE], shifted(scene)[INSIDE])
    assert_array_equal(tp.read_image("out.fits").valid(), INSIDE)


def test_an_aligned_image_has_its_own_header_and_the_sky_of_its_reference():
    moving = fits.PrimaryHDU(
        SCENE * 0.5 + 10, header((70, 70), EXPTIME=30.0, BUNIT="Jy", DATAMAX=1, CREATOR="camera")
    )
    moving.header.add_history("flat-fielded")
    moving.scale("int16", bscale=0.5, bzero=10)
    moving.writeto("moving.fits", checksum=True)
    fits.writeto("reference.fits", shifted(SCENE, 4000), header(EXPTIME=5.0))
    tp.align("moving.fits", "reference.fits", output="out.fits").transform.save("rig.json")
    tp.align("moving.fits", tp.Transform.load("rig.json"), output="again.fits")
    values, cards = fits.getdata("out.fits", header=True)
    assert_array_equal(values, shifted(SCENE * 0.5 + 10, np.nan))
    assert (cards["EXPTIME"], cards["BUNIT"], cards["HISTORY"][0]) == (30, "Jy", "flat-fielded")
    assert "DATAMAX" not in cards and "CHECKSUM" not in cards
    assert miss("out.fits") < 1e-6 and miss("again.fits") < 1e-6
    assert is_ours("out.fits") and not is_ours("moving.fits")


@pytest.mark.parametrize("large", [False, True])
def test_the_sky_follows_a_mosaic(large, request):
    if large:
        request.getfixturevalue("all_is_large")
    for number, (tile, corner) in enumerate(zip(TILES, CORNERS, strict=True)):
        fits.writeto(f"{number}.fits", SCENE[tile].astype("f4"), header(corner))
    tp.stitch(["1.fits", "0.fits"]).save("out.fits")
    assert_array_equal(fits.getdata("out.fits"), np.where(COVERED, SCENE, np.nan))
    assert miss("out.fits") < 1e-3


def test_the_sky_follows_a_rotation():
    fits.writeto("a.fits", SCENE, header())
    matrix = np.array([[0.96, -0.28, 30], [0.28, 0.96, -40], [0, 0, 1]])
    tp.align(
        "a.fits", tp.Transform(matrices=[matrix], moving_size=(300, 200), size=(300, 200)), output="out.fits"
    )
    assert miss("out.fits", matrix[:2, :2] @ PROBES + matrix[:2, 2:]) < 0.01  # a pixel is 1.1


def test_cubes_and_extensions_come_out_whole():
    cube = np.array([[SCENE, SCENE // 2]], "f4")
    cards = header(CTYPE3="FREQ", CRVAL3=1.4e9, CTYPE4="STOKES")
    units = [
        fits.ImageHDU(cube, cards, "SCI"),
        fits.CompImageHDU(cube * 2, cards, "ERR", "GZIP_1", quantize_level=0),
    ]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto("a.fits")
    tp.align("a.fits", shift(), output="out.fits")
    with fits.open("out.fits") as out:
        out.verify("exception")
        assert_array_equal(out["SCI"].data, shifted(cube, np.nan))
        assert_array_equal(out["ERR"].data, shifted(cube * 2, np.nan))
        assert out["ERR"].header["CRVAL3"] == 1.4e9


def test_extensions_in_different_places_never_share_one():
    chips = [fits.ImageHDU(SCENE[tile], header(corner)) for tile, corner in zip(TILES, CORNERS, strict=True)]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto("chips.fits")
    still = tp.Transform(matrices=[np.eye(3)], moving_size=(190, 170), size=(190, 170))
    for reference in still, "chips.fits":
        with pytest.raises(tp.TiepointError, match="2 series with different coordinates"):
            tp.align("chips.fits", reference, output="out.fits")
    tp.stitch(["chips.fits"]).save("out.fits")
    assert miss("out.fits") < 1e-3


def test_a_gzipped_file_is_read_and_a_truncated_one_refused():
    fits.writeto("a.fits.gz", SCENE)
    assert_array_equal(tp.read_image("a.fits.gz").pixels, SCENE, strict=True)
    fits.writeto("a.fits", SCENE)
    Path("a.fits").write_bytes(Path("a.fits").read_bytes()[:50_000])
    with pytest.raises(tp.TiepointError, match="truncated"):
        tp.read_image("a.fits")


def test_a_map_is_refused():
    with pytest.raises(tp.TiepointError, match=r"map coordinates; use \.tif"):
        tp.align(SCENE, shift(reference=write_map("a.tif", SCENE)), output="out.fits")


def test_without_astropy_the_extra_is_named(monkeypatch):
    fits.writeto("a.fits", SCENE)
    for module in "astropy", "astropy.io.fits":
        monkeypatch.setitem(sys.modules, module, None)
    for call in lambda: tp.read_image("a.fits"), lambda: tp.align(SCENE, shift(), output="out.fits"):
        with pytest.raises(tp.TiepointError, match=r"tiepoint\[fits\]"):
            call()


def test_the_primary_header_of_an_extension_is_kept():
    primary = fits.PrimaryHDU(header=fits.Header({"EXPTIME": 30, "OBJECT": "field"}))
    fits.HDUList([primary, fits.ImageHDU(SCENE, header(OBJECT="M42"), "SCI")]).writeto("a.fits")
    tp.align("a.fits", shift(), output="out.fits")
    pixels, cards = fits.getdata("out.fits", "SCI", header=True, ignore_blank=True)
    assert (cards["EXPTIME"], cards["OBJECT"]) == (30, "M42")
    assert_array_equal(pixels[INSIDE], shifted(SCENE)[INSIDE])


@pytest.mark.parametrize("own", ["CDELT{0}", "CD{0}_{0}"])
@pytest.mark.parametrize("theirs", ["CDELT{0}", "CD{0}_{0}"])
def test_a_cube_keeps_its_frequencies_under_either_form_of_wcs(own, theirs):
    sky = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 10, "CRVAL2": 20}
    spectrum = {"CTYPE3": "FREQ", "CRVAL3": 1e9, "CRPIX3": 1, own.format(3): 1e6}
    for name, pixels, cards, form in ("cube", [SCENE] * 4, spectrum, own), ("flat", SCENE, {}, theirs):
        steps = {form.format(1): -1e-4, form.format(2): 1e-4}
        fits.writeto(f"{name}.fits", np.array(pixels), fits.Header(sky | steps | cards))
    tp.align("cube.fits", shift(reference="flat.fits"), output="out.fits")
    found = WCS(fits.getheader("out.fits"), fix=False).wcs_pix2world([(-1, 99, 2)], 0)[0]
    assert found == pytest.approx((10, 20.01, 1.002e9), rel=1e-7)


@pytest.mark.parametrize("name", ["out.png", "out.tif"])
def test_the_header_and_the_sky_lie_beside_a_format_that_lacks_them(name):
    fits.writeto("a.fits", SCENE, header(OBJECT="M42 <&>"))
    tp.align("a.fits", shift(reference="a.fits"), output=name)
    with gdal(name) as out:
        cards = fits.Header.fromstring(out.tags(ns="tiepoint")["FITS_WCS"], "\n")
    assert WCS(cards).wcs.compare(WCS(header()).wcs, cmp=1, tolerance=1e-12)
    tp.align(tp.open_image(name, nodata=0), shift(0, 0, name), output="again.tif")
    again = tp.open_image("again.tif").metadata
    assert fits.Header.fromstring(again.notes["header"])["OBJECT"] == "M42 <&>"
    tp.align(SCENE, shift(0, 0, "again.tif"), output="back.fits")
    assert miss("back.fits") < 1e-6


def test_a_default_name_keeps_both_a_sky_and_the_names_of_channels():
    fits.writeto("sky.fits.gz", SCENE, header())
    tifffile.imwrite("a.ome.tif", SCENE, metadata={"Channel": {"Name": "red"}})
    with pytest.raises(tp.TiepointError, match="names of bands"):
        tp.align("a.ome.tif", shift(), output="out.fits")
    assert main(["align", "a.ome.tif", "sky.fits.gz"]) == main(["align", "sky.fits.gz", "sky.fits.gz"]) == 0
    kept = tp.open_image("a_aligned.ome.tif").metadata
    assert kept.bands[0].name == "red" and "RA---TAN" in kept.grid.wcs
    assert miss("sky_aligned.fits") < 1e-6
