import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import skimage.data

import tiepoint as tp
from tiepoint.catalogue.entries import LEARNED, NETWORKS
from tiepoint.descriptors import winder_brown
from tiepoint.formats.weights.files import SHIPPED, read_weights, write_weights
from tiepoint.networks.runtime.fitted import FOLDER
from tiepoint.tasks.collection.settings.options import RunOptions
from tiepoint.tasks.collection.settings.part_keys import described
from tiepoint.training.fitted.fitting import Material
from tiepoint.training.fitted.powell import START, roc_area, search

DESCRIPTORS = tp.methods().descriptors

FITTED = [name for name in LEARNED if name not in NETWORKS]


@pytest.fixture(scope="module")
def photos(tmp_path_factory, camera):
    folder = tmp_path_factory.mktemp("photos")
    for name, grey in {"a": camera, "b": skimage.data.gravel(), "c": skimage.data.grass()}.items():
        PIL.Image.fromarray(grey[100:356, 150:406]).save(folder / f"{name}.png")
    PIL.Image.new("L", (99, 99)).save(folder / "flat.png")
    (folder / "broken.jpg").write_text("no picture")
    return folder


@pytest.mark.parametrize("name", FITTED)
def test_every_recipe_ships_its_result_with_a_true_record(name):
    method = DESCRIPTORS[name]()
    record = method.fitted.record
    assert method.name == record["recipe"] == name, "other weights need a new name and entry"
    assert record["licence"] == "Apache-2.0" and "CREDITS.md" in record["data"]["credit"]
    assert (
        record["data"]["pictures"] > 50
        and record["training"]["steps"] > 200
        and record["held_out_fpr95"] < 0.4
    )


def test_nothing_else_ships():
    assert {file.stem for file in FOLDER.iterdir()} == set(FITTED)


@pytest.mark.parametrize("name", ["gloh", "winder-brown"])
def test_a_users_own_file_drives_the_descriptor_under_another_name(name, photos, tmp_path, camera):
    lines, path = [], tmp_path / "own.safetensors"
    done = tp.train(name, photos, path, minutes=0.005, licence="CC0", report=lines.append)
    assert done and done.path == path and done.error == done.fpr95 < 0.3
    assert sum("skipped" in line for line in lines) == 2
    record, method = read_weights(path).record, DESCRIPTORS[name](weights=path)
    assert (record["licence"], record["data"]["pictures"], record["data"]["held_out"]) == ("CC0", 2, 1)
    own = tp.extract(camera[:200, 100:300], f"dog+{path}", max_features=20)
    assert own.descriptor == method.name == pickle.loads(pickle.dumps(method)).name
    assert method.name.startswith(f"{name}@")
    with pytest.raises(tp.TiepointError, match=name):
        tp.match_descriptors(own, tp.describe(camera[:200, 100:300], own.keypoints, name))


def test_powells_method_finds_a_known_peak_and_keeps_to_bounds_and_time():
    def score(p):
        return -((p.outer - 0.5) ** 2) - 0.1 * (p.blur - 2 * p.outer) ** 2 + p.wide

    tried = search(score, ["blur", "outer", "wide"], 60)
    best = max(tried, key=tried.get)
    assert (best.blur, best.outer, best.wide) == pytest.approx(
        (1, 0.5, 0.5), rel=0.2
    ) and best.clip == START.clip
    assert (np.array(list(tried)) <= winder_brown.HIGHEST).all()
    assert list(search(score, ["blur"], -1)) == [START]


def test_the_shipped_tuning_beats_its_start_on_other_pictures(camera):
    greys = [camera, skimage.data.coins(), skimage.data.astronaut()[..., 1], skimage.data.coffee()[..., 1]]
    pairs = list(Material(greys, 0, 0, print).pairs())
    tuned = winder_brown.Parameters(*tp.WinderBrown().fitted.tensors["quadrature s4-25"])
    before, after = (roc_area(winder_brown.pipeline("quadrature", "s4-25", p), pairs) for p in (START, tuned))
    assert after > before > 0.6


def test_bad_files_are_refused(tmp_path):
    gloh, tuned = tp.Gloh().fitted, tp.WinderBrown().fitted
    for method, weights, cause in [
        (tp.Gloh, tuned, "not written by 'tiepoint train gloh'"),
        (tp.Gloh, read_weights(SHIPPED / "tienet.safetensors"), "not written by"),
        (tp.Gloh, replace(gloh, tensors={"mean": gloh.tensors["mean"]}), "need 'components'"),
        (tp.Gloh, replace(gloh, tensors=gloh.tensors | {"mean": np.full(272, 1e38)}), "largest entry"),
        (
            tp.WinderBrown,
            replace(tuned, tensors=tuned.tensors | {"gradient s1": np.zeros(7)}),
            "out of range",
        ),
    ]:
        write_weights(weights, path := tmp_path / "bad.safetensors")
        with pytest.raises(tp.TiepointError, match=cause):
            method(weights=path)
    for missing in tmp_path / "none.safetensors", 3:
        with pytest.raises(tp.TiepointError, match="weights"):
            tp.Gloh(weights=missing)


def test_a_collections_key_follows_the_files_contents_and_only_options_that_changed(tmp_path):
    path, shipped, keys = tmp_path / "own.safetensors", tp.Gloh().fitted, set()
    for share in 1, 0.5:
        write_weights(
            replace(shipped, tensors=shipped.tensors | {"mean": shipped.tensors["mean"] * share}), path
        )
        keys.add(RunOptions.checked(tp.Gloh(weights=path), 100, 0, "cpu").key)
    assert len(keys) == 2
    assert described(tp.Sift()) == ["Sift", {}] != described(tp.Sift(bins="quadratic"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"piece": 1}, "no use for 'piece'"),
        ({"teacher": "tienet"}, "no use"),
        ({"device": "cuda"}, "only on"),
    ],
)
def test_options_for_networks_are_refused(options, cause, photos, tmp_path):
    with pytest.raises(tp.TiepointError, match=cause):
        tp.train("gloh", photos, tmp_path / "own.safetensors", **options)


def test_too_little_to_learn_from_is_refused(tmp_path):
    for count, cause in enumerate(["two usable pictures", "too little texture"]):
        PIL.Image.linear_gradient("L").resize((64, 64)).save(tmp_path / f"{count}.png")
        with pytest.raises(tp.TiepointError, match=f"{cause}|keypoints to learn from"):
            tp.train("gloh", tmp_path, tmp_path / "own.safetensors")
    assert not (tmp_path / "own.safetensors").exists()


@pytest.mark.process
def test_the_command_needs_no_pytorch(photos, tmp_path):
    script = (
        "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('tiepoint', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, "train", "gloh", photos, "-o", "own.safetensors", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["finished"] and tp.Gloh(weights=tmp_path / "own.safetensors")
