import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import skimage.data
import tifffile

import tiepoint as tp
from tiepoint.cli import main

TIEPOINT = [sys.executable, "-m", "tiepoint"]
SHIFT = [[1, 0, -30], [0, 1, -20], [0, 0, 1]]


@pytest.fixture(autouse=True)
def files(folder, camera):
    """a.png, its crop b.png, and blank.png."""
    for name, pixels in {
        "a": camera[60:340, 100:420],
        "b": camera[80:360, 130:450],
        "blank": 0 * camera[:64, :64],
    }.items():
        PIL.Image.fromarray(pixels).save(f"{name}.png")


def test_match_prints_and_writes(run):
    out = run("match a.png b.png -o m.png -o m.jpg -o m.npz -o m.json -o m.csv")
    saved = tp.load("m.npz")
    assert out.startswith("Homography") and f"{len(saved.points_a):,} of" in out and "wrote" not in out
    np.testing.assert_array_equal(saved.matrix, tp.match("a.png", "b.png").matrix)
    np.testing.assert_array_equal(np.loadtxt("m.csv", delimiter=",", skiprows=1)[:, :2], saved.points_a)
    assert json.loads(Path("m.json").read_text())["matrix"] == saved.matrix.tolist()
    assert tp.read_image("m.png").size == tp.read_image("m.jpg").size


def test_match_passes_its_options_on(run):
    mask = np.zeros((280, 320), np.uint8)
    mask[:, 160:] = 255
    PIL.Image.fromarray(mask).save("mask.png")
    found = run(
        "match a.png b.png --json --model translation --mask-a mask.png --method rootsift -n 100 "
        "--threshold 0.75 --effort fast --filter none --seed 3 --threads 1 --device cpu"
    )
    np.testing.assert_allclose(found["matrix"], SHIFT, atol=0.05)
    assert (found["model"], found["threshold"]) == ("translation", 0.75)
    assert 20 < found["inlier_count"] <= 100
    assert min(x for x, _ in found["points_a"]) > 159


def test_cameras_give_the_pose(run):
    for name, pixels in zip("lr", skimage.data.stereo_motorcycle(), strict=False):
        PIL.Image.fromarray(pixels).save(f"{name}.bmp")
    Path("right.txt").write_text("994.978 0 342.279\n0 994.978 254.877\n0 0 1\n")
    line = "match l.bmp r.bmp -n 2000 --camera 994.978,994.978,311.193,254.877 --camera right.txt"
    found = run(line + " --json")
    np.testing.assert_allclose(found["rotation"], np.eye(3), atol=0.01)
    np.testing.assert_allclose(found["translation"], [-1, 0, 0], atol=0.03)
    assert "degrees" in run(line)


def test_saved_features_stand_in_for_images(run):
    assert run("features a.png -n 300 --spread 0.5 -o a.npz -o k.png --json")["count"] == 300
    assert run("features b.png -n 300 -o b.npz").startswith("300 features")
    for line in ("a.npz b.npz", "a.npz b.png"):
        found = run(f"match {line} --model translation -o m.png -o m.npz --json")
        np.testing.assert_allclose(found["matrix"], SHIFT, atol=0.1)
    assert "holds a Geometry" in run("match m.npz b.npz", status=2)


def test_nothing_found_is_status_one_and_still_written(run):
    outputs = "-o x.png -o x.npz -o x.json -o x.csv"
    assert run(f"features blank.png {outputs}", status=1).startswith("0 features")
    assert tp.load("x.npz").descriptors.shape == (0, 128)
    assert run(f"match a.png blank.png {outputs}", status=1).startswith("No geometry: ")
    assert not tp.load("x.npz")
    found = run("match blank.png blank.png --json", status=1)
    assert not found["found"] and found["reason"]


def test_any_name(run):
    Path("Öl 图").mkdir()
    Path("a.png").rename("Öl 图/é.JPG")
    run("features 'Öl 图/é.JPG' -o 'Öl 图/é.npz' -o 'Öl 图/é.png'")
    assert run("match 'Öl 图/é.npz' b.png").startswith("Homography")


def test_bands_pages_and_nodata_are_chosen(run, camera):
    stack = np.zeros((2, 2, 200, 200), np.uint8)
    stack[0, 1], stack[1, 0] = camera[60:260, 100:300], camera[80:280, 130:330]
    tifffile.imwrite("t.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    found = run("match t.tif t.tif --page 0 --page 1 --band 1 --band 0 --model translation --json")
    np.testing.assert_allclose(found["matrix"], SHIFT, atol=0.05)
    assert run("features t.tif --page 1 --band 1 --json", status=1)["count"] == 0
    assert "no band 2" in run("match t.tif a.png --band 2", status=2)
    stack[0, 1, :, :100] = 7
    tifffile.imwrite("t.tif", stack[0, 1])
    run("features t.tif --nodata 7 -o t.npz")
    assert tp.load("t.npz").keypoints.xy[:, 0].min() > 100


def test_deep_files_keep_their_features(run, camera):
    thermal = np.float32(290 + camera / 25.5)
    thermal[7, 9] = 5000
    tifffile.imwrite("thermal.tif", thermal)
    for name, pixels in {
        "grey": camera * np.uint16(16),
        "rgb": np.dstack([camera * np.uint16(16)] * 3),
    }.items():
        tifffile.imwrite(f"{name}.tif", pixels, byteorder=">")
        Path(f"{name}.png").write_bytes(imagecodecs.png_encode(pixels))
    for name in ("grey.tif", "rgb.tif", "grey.png", "rgb.png", "thermal.tif"):
        assert run(f"features {name} --json")["count"] >= 0.9 * len(tp.detect(camera))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("match a.png gone.png", "'gone.png': no such file"),
        ("match a.png .", "directory"),
        ("match a.png", "Missing argument 'B'. (see 'tiepoint match --help')"),
        ("match a.png b.png --model homografy", "did you mean 'homography'"),
        ("match a.png b.png --method dog+tinet", "did you mean 'tienet'"),
        ("match a.png b.png --modle affine", "--model"),
        ("match a.png b.png --threshold nan", "threshold"),
        ("match a.png b.png --threads 0", "threads"),
        ("match a.png b.png -n many", "--max-features"),
        ("match a.png b.png --mask-b blank.png", "mask is 64 × 64"),
        ("match a.png b.png --model essential", "camera"),
        ("match a.png b.png --camera 1,2", "fx,fy,cx,cy"),
        ("match a.png b.png" + " --camera 1,1,0,0" * 3, "3 times"),
        ("match a.png b.png -o ./b.png", "is an input"),
        ("match a.png b.png --mask-a blank.png -o blank.png", "is an input"),
        ("match gone.png b.png -o m.png -o m.gif", "extension"),
        ("match a.png b.png -o m.png -o m.key", "extension"),
        ("features gone.png -o no/k.png", "no folder 'no'"),
        ("mach", "No such command"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    message = run(line, status=2)
    assert cause in message and "unexpected" not in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        (ZeroDivisionError(), 2, "unexpected ZeroDivisionError"),
        (EOFError(), 2, "unexpected EOFError"),
        (OSError(errno.ENOSPC, "No space left"), 2, "error: [Errno 28] No space left"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_no_other_ending_is_mistaken_for_no_match(monkeypatch, capsys, fault, status, said):
    monkeypatch.setattr(tp, "match", Mock(side_effect=fault))
    assert main(["match", "a.png", "b.png"]) == status and said in capsys.readouterr().err


@pytest.mark.process
def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*TIEPOINT, "methods"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_narrow_encoding_loses_only_its_missing_letters(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert main(["evaluate", "--help"]) == 0 and b"--patch-radius" in written.getvalue()


def test_the_overview_has_each_command_in_full(run, capsys):
    assert main([]) == 2 and capsys.readouterr().out == (overview := run("--help"))
    assert "match-all" in overview and "..." not in overview.partition("Commands:")[2]


def test_demo(run):
    Path("demo.png").write_text("mine")
    assert "true disparity" in run("demo")
    assert tp.read_image("demo_2.png").size[0] > 1400 and Path("demo.png").read_text() == "mine"
    truth = run("demo --json -o demo.csv")["truth"]
    assert truth["checked"] > 1000 and truth["within_1px"] > 0.85 and truth["median_error"] < 0.3


def test_demo_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.data", None)
    assert "tiepoint[demo]" in run("demo", status=2)


def test_methods_and_version(run):
    assert list(run("methods --json")["descriptors"]) == list(tp.methods().descriptors)
    assert "rootsift" in run("methods")
    assert run("--version") == f"tiepoint {tp.__version__}\n"


@pytest.mark.process
@pytest.mark.parametrize("line", ["--help", "match --help", "methods"])
def test_help_loads_no_numerical_library(line):
    command = [sys.executable, "-X", "importtime", "-m", "tiepoint", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "match" in done.stdout
    assert not {row.split("|")[-1].strip() for row in done.stderr.splitlines()} & {"numpy", "numba", "rich"}


@pytest.mark.process
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_decoders_add_nothing_to_the_one_line(tmp_path, camera, suffix):
    path = tmp_path / f"cut.{suffix}"
    PIL.Image.fromarray(camera).save(path)
    path.write_bytes(path.read_bytes()[:100])
    done = subprocess.run([*TIEPOINT, "features", path], capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), done.stderr
