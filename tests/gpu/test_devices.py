"""Choosing a device, and the streams that work on either."""

import importlib.util

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import tiepoint as tp
from tiepoint.cli import main
from tiepoint.pipeline import devices

BLANK, ROWS = np.zeros((20, 20)), np.zeros((2, 128), np.uint8)
CALLS = [
    lambda device: tp.extract(BLANK, device=device),
    lambda device: tp.extract_many([BLANK], device=device),
    lambda device: tp.match(BLANK, BLANK, device=device),
    lambda device: tp.match_descriptors(ROWS, ROWS, device=device),
    lambda device: tp.match_pairs([], [], device=device),
]


@pytest.fixture
def unopened():
    devices._toolkit.cache_clear()


@pytest.mark.parametrize("call", CALLS)
def test_a_missing_gpu_is_an_error_and_never_a_cpu_run(unopened, monkeypatch, call):
    with pytest.raises(tp.TiepointError, match=r"unknown device 'gpu' \(did you mean 'cuda'"):
        call("gpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(tp.TiepointError, match="needs an NVIDIA GPU"):
        call("cuda")
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(tp.TiepointError, match="CUDA build of PyTorch"):
        call("cuda:0")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(tp.TiepointError, match=r"pip install 'tiepoint\[torch\]'"):
        call("cuda")


@pytest.mark.parametrize(
    "words", ["match a.png a.png", "features a.png", "match-all . --store x.db", "reconstruct . -o x"]
)
def test_every_command_says_that_the_gpu_is_missing(unopened, monkeypatch, tmp_path, capsys, words):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.chdir(tmp_path)
    for name in "a.png", "b.png":
        Image.new("L", (20, 20)).save(name)
    assert main([*words.split(), "--device", "cuda"]) == 2
    assert capsys.readouterr().err.startswith("tiepoint: error: device 'cuda' needs")
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["a.png", "b.png"]


def test_a_card_that_is_not_there(card):
    with pytest.raises(tp.TiepointError, match="no device 'cuda:99'"):
        tp.extract(BLANK, device="cuda:99")


def test_the_cpu_takes_tensors_too(camera):
    expected = tp.extract(camera[:99], "sift")
    found = tp.extract(torch.tensor(camera[:99], dtype=torch.bfloat16, requires_grad=True), "sift")
    np.testing.assert_array_equal(found.descriptors, expected.descriptors)


@pytest.mark.parametrize("wrap", [np.asarray, tp.Image, torch.from_numpy])
def test_a_stream_keeps_its_order_and_survives_a_reused_frame(camera, wrap):
    def video():
        frame = np.empty((80, 512), np.uint8)
        for top in range(100, 400, 50):
            frame[:] = camera[top : top + 80]
            yield wrap(frame)

    expected = [tp.extract(frame, "sift", max_features=50) for frame in video()]
    for ours, theirs in zip(tp.extract_many(video(), "sift", max_features=50), expected, strict=True):
        np.testing.assert_array_equal(ours.descriptors, theirs.descriptors)


def test_a_stream_of_the_pages_of_one_pillow_image(camera, tmp_path):
    pages = [Image.fromarray(camera[top : top + 80]) for top in range(100, 400, 50)]
    pages[0].save(tmp_path / "pages.tif", save_all=True, append_images=pages[1:])
    with Image.open(tmp_path / "pages.tif") as file:
        found = list(tp.extract_many(ImageSequence.Iterator(file), "sift", max_features=50))
    for ours, page in zip(found, pages, strict=True):
        np.testing.assert_array_equal(ours.descriptors, tp.extract(page, "sift", max_features=50).descriptors)


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_a_bad_file_ends_a_stream_only_if_strict(device, tmp_path, name):
    Image.new("L", (3, 2)).save(tmp_path / "good.png")
    images = [tmp_path / "good.png", tmp_path / "missing.png", np.zeros((2, 4))]
    first, error, last = tp.extract_many(images, "sift", strict=False, device=name)
    assert (first.size, last.size) == ((3, 2), (4, 2))
    assert "missing.png" in str(error)
    with pytest.raises(tp.TiepointError, match=r"missing\.png"):
        list(tp.extract_many(images[1:], "sift", device=name))


def test_bad_streams():
    features = tp.extract(BLANK, "sift")
    with pytest.raises(tp.TiepointError, match="for one image, use extract"):
        tp.extract_many("a.jpg")
    with pytest.raises(tp.TiepointError, match="fewer masks"):
        list(tp.extract_many([BLANK, BLANK], masks=[None]))
    with pytest.raises(tp.TiepointError, match="indices from 0 to 0"):
        tp.match_pairs([features], [(0, -1)])
    with pytest.raises(tp.TiepointError, match="cannot be matched"):
        tp.match_pairs([features, tp.extract(BLANK, "rootsift")], [(0, 1)])
