import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from mosaics import texture, tiles

import tiepoint as tp


@pytest.fixture(autouse=True)
def files(folder):
    """The tiles a.tif to c.tif, and the stranger x.tif."""
    stranger = (texture((200, 200), 9) * 40000).astype(np.uint16)
    for name, pixels in zip("abcx", [*tiles(1, 3)[0], stranger], strict=True):
        tifffile.imwrite(f"{name}.tif", pixels)


def test_no_options_give_the_same_kind_of_image_and_name_the_stranger(run):
    out = run("stitch x.tif a.tif b.tif c.tif")
    assert "Stitched 3 of 4 images" in out and "'x.tif': it overlaps no other image" in out
    np.testing.assert_array_equal(
        tifffile.imread("a_stitched.tif"), tp.stitch(["a.tif", "b.tif", "c.tif"]).image
    )
    assert run("stitch a.tif b.tif c.tif --json")["outputs"] == ["a_stitched_2.tif"]


def test_a_second_run_over_all_files_leaves_out_the_first_result(run):
    run("stitch a.tif b.tif c.tif")
    assert "Stitched 3 of 3" in run("stitch a.tif a_stitched.tif b.tif c.tif")
    np.testing.assert_array_equal(tifffile.imread("a_stitched.tif"), tifffile.imread("a_stitched_2.tif"))


def test_a_saved_layout_draws_the_same_image(run):
    record = run("stitch a.tif b.tif c.tif --crop -o one.png -o rig.json -o p.pto -o r.html --json")
    assert record["layout"] == json.loads(Path("rig.json").read_text()) and Path("p.pto").exists()
    assert "All 3 images are stitched" in Path("r.html").read_text()
    run("stitch a.tif b.tif c.tif --layout rig.json -o two.tif")
    one, two = (tp.read_image(name).pixels / 1 for name in ("one.png", "two.tif"))
    assert one.min() > 0 and np.abs(one - two).mean() < 0.005 * one.mean()


def test_no_overlap_writes_nothing(run):
    assert run("stitch a.tif x.tif -o out.tif", status=1).startswith("Not stitched")
    assert not Path("out.tif").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.tif", "from 2 to"),
        (".", "'.' is a folder"),
        ("a.tif b.tif -o b.tif", "it is an input"),
        ("a.tif b.tif -o out.jpg", "JPEG cannot hold uint16"),
        ("a.tif b.tif -o out.doc", "its extension must be"),
        ("a.tif b.tif --layout c.tif", "not a layout"),
    ],
)
def test_bad_input_is_one_line(run, line, message):
    assert message in run(f"stitch {line}", status=2)
