"""What a report says, without a browser."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import skimage.data
import tifffile

import tiepoint as tp
from tiepoint.cli import main
from tiepoint.report.preview import Preview


def panes(path):
    return json.loads(re.search(r'id="panes">(.*?)</script>', Path(path).read_text("utf-8"))[1])


def pictures(text):
    found = re.findall(r'src="data:image/\w+;base64,([^"]*)"', text)
    return [np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(x))).convert("RGBA"), float) for x in found]


def headings(path):
    return re.findall("<h2>(.*?)</h2>", Path(path).read_text("utf-8"))


@pytest.fixture
def run(tmp_path, monkeypatch, camera, set_threads):
    """Runs a command beside a.png, b.png and c.png, which overlap, and blank.png."""
    monkeypatch.chdir(tmp_path)
    for k, name in enumerate("abc"):
        PIL.Image.fromarray(camera[100 + 20 * k : 380 + 20 * k, 60 + 70 * k : 360 + 70 * k]).save(
            f"{name}.png"
        )
    PIL.Image.new("L", (64, 64)).save("blank.png")
    return lambda line: main(line.split())


@pytest.mark.parametrize("line", ["match a.png b.png", "align a.png b.png", "stitch a.png b.png c.png"])
def test_each_command_writes_one_closed_page(run, tmp_path, line):
    assert run(f"{line} -o r.HTML") == 0
    text = Path("r.HTML").read_text("utf-8")
    assert {"Comparison", "Residuals", "Coverage"} < set(headings("r.HTML"))
    assert not re.search(r'https?:|href=|url\(|@import|src="(?!data:)', text)
    assert str(tmp_path) not in text and len(list(tmp_path.iterdir())) == 5


def test_failures(run):
    assert run("match a.png blank.png -o match.html") == 1
    assert "No geometry" in Path("match.html").read_text("utf-8") and headings("match.html") == ["Tie points"]
    assert run("align a.png blank.png -o r.html") == run("stitch a.png blank.png -o r.html") == 1
    assert run("features a.png -o r.html") == 2
    assert not Path("r.html").exists()
    images = ["a.png", "blank.png"]
    for result, words in (tp.stitch(images), "too little texture"), (tp.align(*images), "Not aligned"):
        tp.save(result, "r.html", images=images)
        assert words in Path("r.html").read_text("utf-8")


def test_bad_calls(run):
    found = tp.match("a.png", "b.png")
    Path("c.html").write_bytes(Path("b.png").read_bytes())
    for result, images, name, cause in [
        (found, (), "r.html", r"pass images=\(a, b\)"),
        (found, ("a.png", "blank.png"), "r.html", r"outside 'blank\.png'"),
        (found, ("a.png", "c.html"), "c.html", "it is an input"),
        (tp.extract("a.png"), "a.png", "r.html", "not Features"),
    ]:
        with pytest.raises(tp.TiepointError, match=cause):
            tp.save(result, name, images=images)
    assert not Path("r.html").exists()


def test_saved_features_have_nothing_to_compare(run):
    assert run("features a.png -o a.npz") == run("match a.npz b.png -o r.html") == 0
    assert headings("r.html") == ["Tie points", "Residuals", "Coverage", "Numbers"]


def test_a_stack_lists_its_frames(run, camera):
    frames = np.stack([camera[100:300, 150 + 7 * k : 350 + 7 * k] for k in range(3)]) * np.uint16(9)
    tifffile.imwrite("t.tif", np.stack([frames, frames // 2], 1), imagej=True, metadata={"axes": "TCYX"})
    assert run("align t.tif -o r.html") == 0
    text = Path("r.html").read_text("utf-8")
    assert "All 3 frames" in text and re.search(r">14\.00<", text)


def test_same_names_are_told_apart_by_their_folders(run):
    for folder, name in ("day1", "a.png"), ("day2", "b.png"):
        Path(folder).mkdir()
        Path(name).rename(f"{folder}/x.png")
    assert run("match day1/x.png day2/x.png -o r.html") == 0
    assert "<h1>day1/x.png and day2/x.png</h1>" in Path("r.html").read_text("utf-8")


def test_the_comparison_is_registered(tmp_path, camera):
    moved = tp.warp(camera, [[0.9, 0.2, -20], [-0.15, 1.05, 30], [1e-4, 0, 1]], (400, 450))
    tp.save(tp.match(camera, moved), tmp_path / "r.html", images=(camera, moved))
    _, b, a_on_b = pictures((tmp_path / "r.html").read_text("utf-8"))
    inside = a_on_b[..., 3] == 255

    def difference(dx, dy):
        return np.abs(tp.warp(a_on_b[..., 1], [[1, 0, dx], [0, 1, dy]], b.shape) - b[..., 1])[inside].mean()

    assert 0.8 < inside.mean() < 1
    assert difference(0, 0) < min(
        3, *(difference(*shift) for shift in [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
    )


def test_residuals_point_to_where_the_model_puts_a_point(tmp_path, camera):
    a = np.random.default_rng(0).uniform(0, 250, (200, 2))
    b = a + np.random.default_rng(1).normal((200, 100), 0.3, a.shape)
    found = tp.estimate(a, b, model="translation", threshold=2)
    tp.save(found, tmp_path / "r.html", images=(camera, camera))
    *_, residuals, left, right = panes(tmp_path / "r.html")
    expected, vectors = found.points_a + found.matrix[:2, 2] - found.points_b, residuals["dots"]["vectors"]
    gain = int(re.search(r"residuals (\d+) times", (tmp_path / "r.html").read_text("utf-8"))[1])
    np.testing.assert_allclose(vectors, gain * expected, atol=1e-3)
    counts = np.array(left["cells"]["counts"])
    assert counts[:6, :6].sum() == np.sum(right["cells"]["counts"]) == len(found.points_a)


@pytest.mark.parametrize("calibrated", [False, True])
def test_epipolar_residuals_are_those_of_the_estimator(tmp_path, calibrated):
    images = skimage.data.stereo_motorcycle()[:2]
    lens = tp.Camera([[995, 0, 311], [0, 995, 255], [0, 0, 1]], [0.01, 0, 0, 0])
    cameras = (lens, lens) if calibrated else None
    found = tp.match(*images, cameras=cameras, max_features=1500)
    for given, tolerance in (cameras, 0.01), (None, 0.2):
        tp.save(found, tmp_path / "r.html", images=images, cameras=given)
        errors = panes(tmp_path / "r.html")[0]["dots"]["errors"]
        assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(found.rms, rel=tolerance)


def test_a_preview_shows_the_scene_and_not_its_fill(camera):
    pixels = np.float32(camera / 255)
    pixels[:, :50], pixels[:20] = -9999, np.nan
    shown = np.asarray(Preview.of(pixels, 512).picture)
    assert not shown[:, :50, 3].any() and not shown[:20, :, 3].any() and shown[20:, 50:, 3].all()
    assert np.abs(shown[20:, 50:, 0] - camera[20:, 50:].astype(float)).max() < 5


def test_results_show_themselves_in_a_notebook(run):
    found, features = tp.match("a.png", "b.png"), tp.extract("a.png")
    for result, words in [
        (found, "matrix"),
        (tp.estimate(found.points_a, found.points_b), "tie points"),
        (features, "Features("),
        (features.keypoints, "Keypoints("),
        (tp.Image(np.random.default_rng(0).random((30, 40, 6)), name="<b>"), "&lt;b&gt;"),
        (tp.align("a.png", "b.png"), "Translation"),
        (tp.stitch(["a.png", "b.png", "blank.png"]), "left out"),
    ]:
        text = result._repr_html_()
        assert words in text and "<script" not in text and "<b>" not in text
        assert pictures(text)[0][..., :3].std() > 10
    for result in tp.match("a.png", "blank.png"), tp.extract("blank.png"), tp.align("a.png", "blank.png"):
        assert result._repr_html_().startswith("<div><pre>")
    assert tp.match_descriptors(features, features)._repr_html_() is None
