"""Microscopes' files, as tifffile and ImageJ read them back."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from round_trips import COVERED, INSIDE, SCENE, TILES, in_imagej, shift, shifted

import tiepoint as tp
from tiepoint.cli import main

STACK = SCENE + 100 * np.arange(6, dtype=np.uint16).reshape(3, 2, 1, 1)
IMAGEJ = {"imagej": True, "resolution": (4, 4)}
CHANNELS = [
    {"Name": "0561", "Color": -16776961, "EmissionWavelength": 600.0},
    {"Name": "GFP", "Color": 16711935, "EmissionWavelength": 510.0},
]


def write_ome(path, *series, **metadata):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for number, planes in enumerate(series):
            own = {"axes": "TCYX"[-planes.ndim :], "Name": f"well {number}", "PhysicalSizeX": 0.25}
            tiff.write(planes, photometric="minisblack", metadata=own | {"PhysicalSizeY": 0.25} | metadata)
    return path


def read_ome(path):
    """The pixels of each series, and its description."""
    with tifffile.TiffFile(path) as tiff:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        return [one.asarray() for one in tiff.series], images if isinstance(images, list) else [images]


def write_micro_manager(path, positions):
    """(P, T, H, W) planes in the order of their taking, with the index that Micro-Manager keeps of them."""
    summary = json.dumps({"MicroManagerVersion": "2.0", "PixelSize_um": 0.25, "ChNames": ["GFP"]}).encode()
    summary += b" " * (len(summary) % 2)
    with Path(path).open("w+b") as file:
        with tifffile.TiffWriter(file, ome=False) as tiff:
            file.write(struct.pack("<8I", 54773648, 0, 0, 0, 99384722, 0, 2355492, len(summary)) + summary)
            for plane in positions.swapaxes(0, 1).reshape(-1, *positions.shape[2:]):
                tiff.write(plane, metadata=None, extratags=[(51123, "s", 0, '{"Camera": "one"}', False)])
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            rows = [(0, 0, *divmod(k, len(positions)), page.offset) for k, page in enumerate(tiff.pages)]
        index = file.seek(0, 2)
        file.write(np.array([3453623, len(rows), *np.ravel(rows)], "<u4").tobytes())
        file.seek(12)
        file.write(struct.pack("<I", index))
    return path


@pytest.mark.parametrize(
    "write", [lambda path, planes: write_ome(path, *planes, axes="TYX"), write_micro_manager]
)
def test_each_position_is_aligned_to_its_own_first_frame(write):
    scenes = SCENE, SCENE[::-1]
    drifting = np.array([[x[:190, :290], x[3:193, 5:295]] for x in scenes])
    assert tp.align(write("wells.ome.tif", drifting), output="out.ome.tif")
    series, images = read_ome("out.ome.tif")
    assert [image["Pixels"]["PhysicalSizeX"] for image in images] == [0.25, 0.25]
    for planes, scene in zip(series, scenes, strict=True):
        assert_array_equal(planes, np.array([scene, scene * INSIDE])[:, :190, :290], strict=True)


def test_the_positions_of_one_file_are_stitched():
    write_ome("slide.ome.tif", *(STACK[tile] for tile in TILES), Channel=CHANNELS)
    tp.stitch(["slide.ome.tif"]).save("out.ome.tif")
    (planes,), (image,) = read_ome("out.ome.tif")
    assert_array_equal(planes, STACK * COVERED, strict=True)
    assert image["Pixels"]["PhysicalSizeX"] == 0.25
    assert [x["EmissionWavelength"] for x in image["Pixels"]["Channel"]] == [600, 510]


def test_unlike_series_are_refused_until_one_is_chosen():
    write_ome("mixed.ome.tif", SCENE[:50], SCENE)
    with pytest.raises(tp.TiepointError, match=r"2 series .* choose a series"):
        tp.align("mixed.ome.tif", SCENE)
    assert_array_equal(tp.align(tp.open_image("mixed.ome.tif", series=1), shift()).image, shifted(SCENE))
    files = [write_ome(f"{k}.ome.tif", SCENE[:50], SCENE[tile]) for k, tile in enumerate(TILES)]
    assert main(["stitch", *files]) == 2 and main(["stitch", *files, "--series", "1"]) == 0
    assert_array_equal(tifffile.imread("0_stitched.ome.tif"), SCENE * COVERED)


@pytest.mark.parametrize("count", [1, 2])
def test_channels_keep_their_names_colours_and_wavelengths(count):
    write_ome("a.ome.tif", STACK[0, :count], Channel=CHANNELS[:count])
    tp.align("a.ome.tif", shift(), output="out.ome.tif")
    assert (
        read_ome("out.ome.tif")[1][0]["Pixels"]["Channel"] == read_ome("a.ome.tif")[1][0]["Pixels"]["Channel"]
    )
    assert 'Name="0561"' in tifffile.tiffcomment("out.ome.tif")


def test_an_ome_file_takes_the_pixel_size_of_an_imagej_reference():
    tifffile.imwrite("reference.tif", SCENE, imagej=True, resolution=(8, 8), metadata={"unit": "micron"})
    tp.align(write_ome("a.ome.tif", SCENE), "reference.tif", output="out.ome.tif")
    pixels = read_ome("out.ome.tif")[1][0]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (0.125, "µm")


@pytest.mark.parametrize(("dtype", "lowest", "mark"), [("f4", 0, "nan"), ("u2", 1, "0"), ("u2", 0, None)])
def test_a_stack_marks_its_fill_by_a_value_that_no_pixel_has(dtype, lowest, mark):
    stack = STACK.astype(dtype)
    stack[-1, -1, 100, 100] = lowest
    tifffile.imwrite("a.tif", stack, metadata={"axes": "TCYX"}, **IMAGEJ)
    result = tp.align("a.tif", shift(), output="out.tif")
    assert_array_equal(result.mask, np.broadcast_to(INSIDE, stack.shape))
    with tifffile.TiffFile("out.tif") as out:
        assert out.pages.first.tags.valueof("GDAL_NODATA") == mark
        assert_array_equal(out.asarray(), shifted(stack, float(mark or 0)), strict=True)


def test_a_large_ome_mosaic_has_a_pyramid(all_is_large):
    tp.stitch([write_ome(f"{k}.ome.tif", STACK[0][tile]) for k, tile in enumerate(TILES)]).save("out.ome.tif")
    with tifffile.TiffFile("out.ome.tif") as out:
        (series,) = out.series
        assert out.pages.first.is_tiled and out.pages.first.compression == tifffile.COMPRESSION.ADOBE_DEFLATE
        assert [level.shape for level in series.levels] == [
            (2, 200, 300),
            (2, 100, 150),
            (2, 50, 75),
            (2, 25, 38),
        ]
        assert_array_equal(series.asarray(), planes := STACK[0] * COVERED)
        assert (
            np.abs(series.levels[1].asarray() - planes.reshape(2, 100, 2, 150, 2).mean((2, 4))).max() <= 0.5
        )


def test_a_large_mosaic_of_plain_stacks_keeps_its_shape(all_is_large):
    for number, tile in enumerate(TILES):
        tifffile.imwrite(f"{number}.tif", STACK[tile], photometric="minisblack")
    tp.stitch(["0.tif", "1.tif"]).save("out.tif")
    with tifffile.TiffFile("out.tif") as out:
        assert_array_equal(out.asarray(), STACK * COVERED, strict=True)
        assert out.series[0].levels[1].shape == (3, 2, 100, 150)
    assert tp.open_image("out.tif").lengths == (3, 2)


def test_imagej_opens_what_came_from_it(request):
    words = {"axes": "ZCYX", "unit": "um", "spacing": 2.5}
    tifffile.imwrite(
        "movie.tif", STACK, compression="zlib", metadata={"axes": "TCYX", "finterval": 30}, **IMAGEJ
    )
    tifffile.imwrite("plain.tif", SCENE, compression="zlib", predictor=True)
    for number, tile in enumerate(TILES):
        tifffile.imwrite(f"stack{number}.tif", STACK[tile], metadata=words, **IMAGEJ)
        tifffile.imwrite(
            f"plain{number}.tif", SCENE[tile], resolution=(4e4, 4e4), resolutionunit="CENTIMETER"
        )
    onto = shift(reference=write_ome("reference.ome.tif", SCENE))
    names = []
    for size in "small", "large":
        if size == "large":
            request.getfixturevalue("all_is_large")
        names += [f"{size} {kind}.tif" for kind in ("movie", "image", "stack", "mosaic")]
        tp.align("movie.tif", onto, output=names[-4])
        tp.align("plain.tif", onto, output=names[-3])
        tp.stitch(["stack0.tif", "stack1.tif"]).save(names[-2])
        tp.stitch(["plain0.tif", "plain1.tif"]).save(names[-1])
    opened = in_imagej(*names)
    expected = [shifted(STACK)[:, None], shifted(SCENE), STACK[None] * COVERED, SCENE * COVERED] * 2
    for name, found, values in zip(names, opened, expected, strict=True):
        assert_array_equal(found["values"], np.array(values, ndmin=5), name)
        assert found["size"] * {"um": 1, "micron": 1, "cm": 1e4}[found["unit"]] == pytest.approx(0.25), name
    assert [x["interval"] for x in opened[::4]] == [30, 30] and [x["step"] for x in opened[2::4]] == [
        2.5,
        2.5,
    ]
    for name in names[-2:]:
        with tifffile.TiffFile(name) as large:
            assert large.pages.first.compression == tifffile.COMPRESSION.ADOBE_DEFLATE
