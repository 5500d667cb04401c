import json
import shutil

import numpy as np
import PIL.Image
import pytest
from recipes import change_recipe

import tiepoint as tp
from tiepoint.cli import main
from tiepoint.formats.weights.files import SHIPPED, read_weights

pytestmark = pytest.mark.usefixtures("small_batches")
INSTANT = {"minutes": 1e-6, "scenes": 2}


@pytest.fixture
def output(tmp_path):
    return tmp_path / "mine.safetensors"


def test_the_command_fine_tunes_into_a_usable_method(photos, output, camera, capsys, set_threads):
    options = "--minutes 0.002 --scenes 3 --start tienet --inverted 0.5 --licence CC0-1.0 --credit Me --json"
    assert main(["train", "tienet", str(photos), "-o", str(output), *options.split()]) == 0
    out, err = capsys.readouterr()
    assert (
        json.loads(out)["finished"] and "held-out FPR95" in err and list(output.parent.iterdir()) == [output]
    )
    record = read_weights(output).record
    assert (record["recipe"], record["licence"], record["data"]["credit"]) == ("tienet", "CC0-1.0", "Me")
    assert record["training"]["start"] == "tienet" and record["training"]["hardship"]["inverted"] == 0.5
    assert record["training"]["budget"] == 0.12 <= record["training"]["seconds"] + 0.05

    a, b = camera[60:340, 100:420], camera[80:360, 130:450]
    found = tp.match(a, b, method=f"dog+{output}", model="translation", effort="fast")
    assert np.allclose(found.matrix[:2, 2], [-30, -20], atol=0.1)
    mine, shipped = tp.extract(a, output), tp.extract(a)
    assert mine.descriptors.dtype == np.uint8 and mine.descriptor != shipped.descriptor
    assert np.corrcoef(mine.descriptors.ravel(), shipped.descriptors.ravel())[0, 1] > 0.8


def test_pieces_and_kills_resume_and_other_runs_are_refused(photos, output):
    def train(**options):
        return tp.train("tienet", photos, output, **{"minutes": 600, "piece": 1e-9, "scenes": 2} | options)

    def killed(line):
        if "steps" in line:
            raise KeyboardInterrupt

    first = train()
    assert not first and first.steps == 1 and not output.exists()
    before = read_weights(first.path).tensors
    with pytest.raises(KeyboardInterrupt):
        train(report=killed)
    third, after = train(), read_weights(first.path).tensors
    assert third.steps == 3 and third.minutes > first.minutes
    assert 0 < np.abs(after["convs.0.weight"] - before["convs.0.weight"]).max() < 0.01
    assert np.abs(after["momentum.convs.0.weight"]).sum() > np.abs(before["momentum.convs.0.weight"]).sum()

    stored = first.path.read_bytes()
    with pytest.raises(tp.TiepointError, match=r"another run \(minutes was 600\)"):
        train(minutes=5)
    with pytest.raises(tp.TiepointError, match=r"another run \(scenes was 2\)"):
        train(scenes=50)
    assert first.path.read_bytes() == stored


@pytest.mark.parametrize(("recipe", "options"), [("tienet", {"inverted": np.float32(0.5)}), ("gloh", {})])
def test_numpys_numbers_reach_the_record(photos, output, recipe, options):
    assert tp.train(
        recipe, photos, output, minutes=np.float32(1e-6), scenes=np.int8(4), seed=np.int8(3), **options
    )
    assert read_weights(output).record["training"]["seed"] == 3


def test_it_says_when_it_will_replace_a_file_and_when_it_did_harm(photos, output, monkeypatch):
    output.write_bytes(b"earlier work")
    for rate, harmful in (0, False), (1000, True):
        change_recipe(monkeypatch, "tfeat", batch=64, rate=rate)
        assert tp.train("tfeat", photos, output, start="tfeat", **INSTANT, report=(lines := []).append)
        assert "will be replaced" in lines[0] and ("tfeat did better before" in lines[-1]) == harmful


def test_unusable_pictures_are_named_and_skipped(photos, output, tmp_path):
    folder, lines = shutil.copytree(photos, tmp_path / "mixed"), []
    (folder / "deeper").mkdir()
    (folder / "deeper" / "broken.jpg").write_bytes(b"\xff\xd8\xff nothing")
    shutil.copytree(photos, folder / ".thumbnails")  # copies would be trained on and held out at once
    (folder / "notes.txt").write_text("not a picture")
    PIL.Image.new("L", (200, 200), 90).save(folder / "blank.png")
    PIL.Image.new("L", (9, 200)).save(folder / "thin.png")
    assert tp.train("yi", folder, output, minutes=1e-6, scenes=7, report=lines.append)
    skipped = "\n".join(line for line in lines if line.startswith("skipped"))
    assert skipped.count("\n") == 2 and all(
        name in skipped for name in ("broken.jpg", "blank.png", "thin.png")
    )
    assert read_weights(output).record["data"]["pictures"] == 3


def test_folders_with_too_little_are_refused(photos, output, tmp_path):
    for wrong in tmp_path / "missing", "", list(photos.iterdir()):
        with pytest.raises(tp.TiepointError, match=r"(is not|must be) a folder"):
            tp.train("tienet", wrong, output, **INSTANT)
    with pytest.raises(tp.TiepointError, match="the recipe comes first"):
        tp.train(photos, "tienet", output)
    with pytest.raises(tp.TiepointError, match="there are no images"):
        tp.train("tienet", tmp_path, output, **INSTANT)
    shutil.copy(photos / "camera.png", tmp_path)
    with pytest.raises(tp.TiepointError, match=r"two usable pictures.* has 1"):
        tp.train("tienet", tmp_path, output, **INSTANT)


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("hardnt", {}, "did you mean 'hardnet'"),
        ("tienet", {"minutes": 0}, "minutes"),
        ("tienet", {"piece": -1}, "piece"),
        ("tienet", {"inverted": 2}, "inverted"),
        ("tienet", {"seed": 2**70}, "seed"),
        ("tienet", {"scenes": 1}, "scenes"),
        ("tienet", {"scenes": 10**6}, "at most 5000"),
        ("tienet", {"credit": b"Me"}, "credit must be text"),
        ("tienet", {"device": "tpu"}, "unknown device"),
        ("tienet", {"start": "hardnet"}, "do not fit this recipe: convs.0.weight has shape"),
        ("tienet", {"start": "affnet"}, "not a descriptor"),
        ("tienet", {"teacher": "matchnet"}, "not a descriptor"),
        ("hardnet", {"teacher": "tienet"}, "no use for a teacher"),
    ],
)
def test_bad_options_are_refused_before_any_work(photos, output, recipe, options, message):
    with pytest.raises(tp.TiepointError, match=message):
        tp.train(recipe, photos, output, **INSTANT | options, report=pytest.fail)


def test_bad_outputs_are_refused_before_any_work(photos, output):
    shutil.copy(SHIPPED / "tienet.safetensors", output)
    for path, message in (
        (output.with_suffix(".pt"), "extension"),
        (output / "m.safetensors", "folder"),
        (output, "input"),
    ):
        with pytest.raises(tp.TiepointError, match=message):
            tp.train("tienet", photos, path, start=output, report=pytest.fail)
