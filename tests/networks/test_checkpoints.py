"""Checkpoints from folders and the hub. The hub is only ever a cache on disk."""

import json
import shutil
import socket
import sys

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.torch
import torch

import tiepoint as tp
from tiepoint.catalogue.entries import NETWORKS
from tiepoint.formats.weights import checkpoints
from tiepoint.formats.weights.files import SHIPPED, Weights, read_weights, write_weights
from tiepoint.networks import published
from tiepoint.networks.runtime import architectures
from tiepoint.networks.runtime.trained import load_network
from tiepoint.pipeline.method import resolve_method

CARD = "---\ntags:\n- vision\nlicense: other\nlicense_name: 'research-only'\n---\n\nlicense: not this one\n"
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """An empty cache, and a failure at any attempt to connect."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was attempted"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a host was looked up"))
    checkpoints._download.cache_clear()
    published._state.cache_clear()


def foreign(folder, card=None, config=None):
    """A TFeat with no record, as another program would save it."""
    folder.mkdir(parents=True)
    tensors = {
        name: torch.tensor(t) for name, t in read_weights(SHIPPED / "tfeat.safetensors").floats().items()
    }
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    for name, text in ("README.md", card), ("config.json", config):
        if text is not None:
            (folder / name).write_text(text)
    return folder


def statements(caplog):
    return [record.getMessage() for record in caplog.records if "licence" in record.getMessage()]


def test_a_folder_stands_wherever_a_file_does(tmp_path, camera, monkeypatch):
    folder, keypoints = foreign(tmp_path / "v1+big"), tp.Keypoints.from_points([[200, 150], [300, 300]])
    wanted = tp.describe(camera, keypoints, "tfeat").descriptors
    monkeypatch.chdir(tmp_path)
    for method in (
        folder,
        str(folder),
        f"dog+{folder}",
        "./v1+big",
        "v1+big/",
        tp.LearnedDescriptor(weights=folder),
    ):
        assert np.allclose(tp.describe(camera, keypoints, method).descriptors, wanted, atol=1e-5)


def test_a_folder_never_takes_the_place_of_a_method(tmp_path, monkeypatch):
    foreign(tmp_path / "tienet"), foreign(tmp_path / "mine")
    monkeypatch.chdir(tmp_path)
    assert resolve_method("tienet").name == "dog+tienet"
    with pytest.raises(tp.TiepointError, match=r"write '\./mine'"):
        resolve_method("mine")


def test_a_hub_name_is_read_from_the_hubs_cache(tmp_path, caplog):
    repository = tmp_path / "hub" / "models--someone--tfeat"
    folder = foreign(repository / "snapshots" / COMMIT, CARD, "{}")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    names = {resolve_method(f"dog+hf:someone/tfeat{revision}").name for revision in ("", f"@{COMMIT}")}
    assert names == {resolve_method(folder).name}
    assert "'hf:someone/tfeat': other, research-only" in statements(caplog)[0]
    for name in "hf:someone/tfeat@v2", "hf:someone/else", "hf:", "hf:a/b/c":
        with pytest.raises(tp.TiepointError, match=f"cannot download '{name}'") as caught:
            load_network(name)
        assert "\n" not in str(caught.value)


def test_only_the_prefix_downloads_and_never_a_pickle(tmp_path, monkeypatch):
    asked, folder = [], foreign(tmp_path / "copy")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **how: asked.append(how) or folder)
    with pytest.raises(tp.TiepointError, match="write 'hf:someone/tfeat'"):
        resolve_method("someone/tfeat")
    assert not asked
    resolve_method("hf:someone/tfeat")
    assert asked == [{"revision": None, "allow_patterns": ["model.safetensors", "config.json", "README.md"]}]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(tp.TiepointError, match=r"tiepoint\[hub\]"):
        load_network("hf:someone/else")


@pytest.mark.parametrize(
    ("card", "stated"),
    [
        (None, ""),
        ("", ""),
        ("# No header\nlicense: mit\n", ""),
        (CARD, "other, research-only (its model card); "),
        ("---\r\nlicense:\r\n- cc-by-nc-4.0\r\n---\r\n", "cc-by-nc-4.0 (its model card); "),
    ],
)
def test_the_licence_is_stated_once_and_before_the_network_is_built(
    tmp_path, caplog, monkeypatch, card, stated
):
    """Restricted weights must not surprise anybody after their product ships."""
    folder, licence = foreign(tmp_path / "copy", card), stated + "MIT (the published TFeat)"
    said, restore = [], architectures.restore
    monkeypatch.setattr(
        architectures, "restore", lambda weights: said.extend(statements(caplog)) or restore(weights)
    )
    for _ in range(2):
        record = resolve_method(folder).descriptor.model.weights.record
    assert said == statements(caplog) == [f"tiepoint: the licence of {str(folder)!r}: {licence}"]
    assert record["licence"] == licence


def test_every_published_network_has_known_terms_and_others_are_called_unknown(tmp_path, caplog):
    assert all(converter.licence for converter in published.converters())
    weights = read_weights(SHIPPED / "tienet.safetensors")
    del weights.record["licence"]
    write_weights(Weights(weights.tensors, weights.record), tmp_path / "model.safetensors")
    assert load_network(tmp_path).name == "tienet" and statements(caplog)[0].endswith(": unknown")


def test_the_default_pipeline_runs_offline_on_free_weights(camera, caplog):
    assert tp.match(camera[:200, :300], camera[20:220, 30:330]) and not statements(caplog)
    assert {read_weights(SHIPPED / f"{name}.safetensors").record["licence"] for name in NETWORKS} == {
        "Apache-2.0"
    }


def test_folders_that_cannot_be_used_are_refused_in_one_line(tmp_path):
    (pickled := tmp_path / "pickled").mkdir()
    shutil.copy(SHIPPED / "tienet.safetensors", pickled / "pytorch_model.bin")
    for source, message in [
        (pickled, "has no model.safetensors; a pickle is refused"),
        (pickled / "pytorch_model.bin", "is a pickle"),
        (foreign(tmp_path / "a", config=json.dumps({"model_type": "bert"})), "config.json names a 'bert'"),
        (foreign(tmp_path / "b", config=json.dumps({"model_type": "superpoint"})), "is missing"),
        (foreign(tmp_path / "c", config="{"), "config.json.*damaged"),
        (foreign(tmp_path / "d", config="[1]"), "config.json.*damaged"),
    ]:
        with pytest.raises(tp.TiepointError, match=message) as caught:
            resolve_method(source)
        assert "\n" not in str(caught.value)
