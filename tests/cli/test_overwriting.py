"""A command replaces its own earlier output, and anything else only with --overwrite."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import PIL.Image
import pytest

import tiepoint as tp

CORNERS = "--corners 10,10,200,12,205,180,8,190"
OUTPUTS = {
    "match a.png b.png": "m.png m.jpg m.npz m.json m.csv m.html",
    "features a.png": "f.png f.npz f.json f.csv",
    "align a.png b.png": "o.tif o.json o.html",
    f"rectify a.png {CORNERS}": "r.bmp r.json",
    "stitch a.png b.png": "s.pgm s.tif s.json s.pto s.html",
    "evaluate scene -m sift": "e.csv e.md e.json e.png e.svg e.pdf",
    "evaluate scene -m sift --by scene": "e.csv e.md",
    "evaluate scene -m sift --by pair": "e.csv e.md",
    "match-all scene --store p.db": "t.csv",
    "search a.png --store p.db": "h.png",
}


@pytest.fixture(autouse=True)
def files(folder, camera):
    Path("scene").mkdir()
    np.savetxt("scene/H1to2p", [[1, 0, -30], [0, 1, -20], [0, 0, 1]])
    for number, (name, pixels) in enumerate(
        {"a": camera[60:340, 100:420], "b": camera[80:360, 130:450]}.items()
    ):
        PIL.Image.fromarray(pixels).save(f"{name}.png")
        shutil.copy(f"{name}.png", f"scene/img{number + 1}.png")


@pytest.mark.parametrize("command", OUTPUTS)
def test_every_output_of_every_command(command, run, monkeypatch):
    if command.startswith("search"):
        tp.match_all("scene", store="p.db")
    paths = list(map(Path, OUTPUTS[command].split()))
    line = " -o ".join([command, *map(str, paths)])
    with monkeypatch.context() as patch:
        for call in "match", "extract", "align_all", "rectify", "stitch", "evaluate", "match_all", "search":
            patch.setattr(tp, call, Mock(side_effect=AssertionError("work began")))
        for path in paths:
            path.write_text("mine")
            message = run(line, status=2)
            assert f"'{path}'" in message and "--overwrite" in message and path.read_text() == "mine"
            path.unlink()
    for path in paths:
        path.write_text("mine")
    run(f"{line} --overwrite")
    before = [path.stat().st_mtime_ns for path in paths]
    run(line)
    assert all(path.stat().st_mtime_ns > time for path, time in zip(paths, before, strict=True))


def test_the_demo_and_an_empty_file(run):
    assert "--overwrite" in run("demo -o a.png", status=2)
    Path("made by mktemp.csv").touch()
    run("match a.png b.png -o 'made by mktemp.csv'")


def test_a_folder_of_originals_is_refused_whole(run):
    Path("day2").mkdir()
    shutil.copy("a.png", "day2/img2.png")
    assert "day2" in run("align scene/img1.png scene/img2.png b.png -o day2", status=2)
    assert [path.read_bytes() for path in Path("day2").iterdir()] == [Path("a.png").read_bytes()]


def test_overwrite_does_not_reach_inputs_or_read_only_files(run):
    for line in "align a.png b.png", "stitch a.png b.png", f"rectify a.png {CORNERS}":
        for option in "", "--overwrite":
            assert "it is an input" in run(f"{line} -o a.png {option}", status=2)
    run("match a.png b.png -o m.json")
    Path("m.json").chmod(0o444)
    assert "read-only" in run("match a.png b.png -o m.json --overwrite", status=2)


def test_finished_weights_stay(run, monkeypatch):
    shutil.copyfile(Path(tp.__file__).parent / "weights" / "tienet.safetensors", "mine.safetensors")
    monkeypatch.setattr(tp, "train", Mock(side_effect=tp.TiepointError("training began")))
    assert "--overwrite" in run("train tienet scene -o mine.safetensors", status=2)
    assert "training began" in run("train tienet scene -o mine.safetensors --overwrite", status=2)
