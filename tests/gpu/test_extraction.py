import copy
import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.gpu import extraction
from tiepoint.gpu.pictures import DeviceImage
from tiepoint.gpu.stages import scale_space
from tiepoint.imaging.intensity import intensity


def assert_agree(ours, theirs):
    """The tolerance that docs/gpu.md states."""
    assert len(theirs) >= 8
    assert abs(len(ours) - len(theirs)) <= 0.005 * len(theirs)
    for name in "metric", "descriptor", "ratio", "size", "orientation":
        assert getattr(ours, name) == getattr(theirs, name)
    a, b = (np.c_[side.keypoints.xy, side.keypoints.frames[:, :, 0]] for side in (ours, theirs))
    distances, rows = KDTree(b).query(a)
    same = distances < 0.02 * ours.keypoints.scales
    assert same.mean() >= 0.99
    assert np.quantile(abs(rows - np.arange(len(rows))), 0.98) <= 0.005 * len(rows)
    errors = abs(ours.descriptors[same].astype(int) - theirs.descriptors[rows[same]]).max(1)
    assert np.quantile(errors, 0.99) <= 3


def assert_identical(a, b):
    assert len(a) > 0
    assert all(map(torch.equal, a.tensors, b.tensors))


def test_the_default_features_are_the_cpus_through_several_octaves(device, camera):
    pixels, count = (camera, 1500) if device.type == "cuda" else (camera[120:168, 200:270], 30)
    ours = tp.extract(pixels, max_features=count, device="cuda")
    assert len(ours) == count
    assert ours.keypoints.scales.max() > 3
    assert_agree(ours, tp.extract(pixels, max_features=count))


def test_options_masks_and_missing_data(picture):
    pixels, mask = picture.astype(np.float64) * 1e3, np.ones(picture.shape[:2], bool)
    pixels[:, :9], mask[:, -30:] = np.nan, False
    method = tp.Dog(contrast=0.01, edge=12, upright=True), "rootsift"
    options = {"mask": mask, "spread": 0, "max_features": 10**9}
    image = tp.Image(pixels[::-1], orientation=4)
    assert_agree(tp.extract(image, method, device="cuda", **options), tp.extract(image, method, **options))


@pytest.mark.parametrize("fill", [np.nan, -9999])
def test_deep_tensors_get_the_cpus_tones(device, picture, monkeypatch, fill):
    pixels = picture[..., 1].astype(np.float32)
    pixels[:, :9] = fill
    detours, through_host = [], DeviceImage.through_host
    monkeypatch.setattr(DeviceImage, "through_host", lambda *given: detours.append(1) or through_host(*given))
    method = tp.Dog(upright=True), "sift"
    for _ in range(3 if device.type == "cuda" else 1):
        ours = tp.extract(torch.tensor(pixels, device=device), method, device="cuda")
        assert_agree(ours, tp.extract(pixels, method))
    assert bool(detours) == (fill == -9999)


@pytest.mark.parametrize("options", [{"band": 2}, {"nodata": 0}, {"alpha": False}])
def test_bands_and_missing_data_are_read_as_on_the_cpu(device, options):
    image = tp.Image(np.random.default_rng(0).integers(0, 2, (9, 9, 4), np.uint8), **options)
    picture, (grey, valid) = DeviceImage.of(image, device), intensity(image)
    np.testing.assert_array_equal(picture.pixels, grey)
    np.testing.assert_array_equal(picture.valid, valid)


@pytest.mark.parametrize("alpha", [False, True])
def test_a_tensors_last_channel_is_alpha_only_if_an_arrays_would_be(device, alpha):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 4), np.uint8)
    pixels[..., 3] = (pixels[..., 3] > 9) * 255 if alpha else pixels[..., 3]
    picture = DeviceImage.of(torch.tensor(pixels, device=device), device)
    np.testing.assert_array_equal(picture.pixels.cpu(), pixels if alpha else intensity(tp.Image(pixels))[0])


def test_masked_arrays_and_palettes_are_read_as_on_the_cpu(device):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    np.testing.assert_array_equal(
        DeviceImage.of(np.ma.masked_less(pixels[..., 0], 50), device).valid, pixels[..., 0] >= 50
    )
    indexed = Image.fromarray(pixels).quantize(4)
    np.testing.assert_array_equal(DeviceImage.of(indexed, device).pixels, indexed.convert("RGB"))


def test_tiles_batches_and_tensors_leave_no_trace(device, picture, monkeypatch):
    method, options = (tp.Dog(contrast=0.05, upright=True), "sift"), {"device": "cuda"}
    whole = tp.extract(picture, method, **options)
    extraction._plans.clear()
    monkeypatch.setattr(scale_space, "TILE_WIDTH", picture.shape[1] * 2 // 3)
    monkeypatch.setattr(scale_space, "TILE_HEIGHT", picture.shape[0] * 3 // 5)
    blank, tiled = tp.extract_many([0 * picture, torch.tensor(picture, device=device)], method, **options)
    assert len(blank) == 0
    assert blank.descriptors.shape == (0, 128)
    assert_identical(tiled, whole)


def test_a_full_list_grows(picture, monkeypatch):
    monkeypatch.setattr(extraction, "PIXELS_PER_CANDIDATE", 10**9)
    method = tp.Dog(contrast=0.05), "sift"
    assert_agree(tp.extract(picture, method, device="cuda"), tp.extract(picture, method))


def test_features_reach_the_host_only_when_read(picture, tmp_path):
    features = tp.extract(picture[:12], "sift", max_features=3, device="cuda")
    assert len(features) == len(tp.match_descriptors(features, features, device="cuda")) == 3
    assert not {"keypoints", "descriptors"} & vars(features).keys()
    assert not features.descriptors.flags.writeable
    for suffix in "npz", "json":
        tp.save(features, tmp_path / f"features.{suffix}")
    assert json.loads((tmp_path / "features.json").read_text())["type"] == "Features"
    for plain in (
        features[:],
        pickle.loads(pickle.dumps(features)),
        copy.copy(features),
        tp.load(tmp_path / "features.npz"),
        dataclasses.replace(features),
    ):
        assert type(plain) is tp.Features
        np.testing.assert_array_equal(plain.descriptors, features.tensors.descriptors.cpu())
        np.testing.assert_array_equal(plain.keypoints.xy, features.tensors.keypoints[:, :2].cpu())


def test_plans_are_bounded(device, monkeypatch):
    monkeypatch.setattr(extraction, "MOST_PLANS", 2)
    monkeypatch.setattr(extraction, "_room", lambda device: 1e9)
    for width in 1, 2, 3:
        assert len(tp.extract(np.zeros((1, width)), "sift", device="cuda")) == 0
    assert len(extraction._plans) == 2


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (torch.zeros(3, 20, 20), {}, "channels"),
        (torch.zeros(0, 20), {}, "no pixels"),
        (torch.zeros(20, 20, dtype=torch.complex64), {}, "real numbers"),
        (torch.zeros(1, 1).expand(30_000, 30_000), {}, "over the limit"),
        (np.zeros((20, 20)), {"method": "dog+patch"}, "patch cannot run on the GPU"),
        (np.zeros((20, 20)), {"method": tp.Sift(bins="quadratic")}, "sift@bins=quadratic cannot run"),
        (np.zeros((20, 20)), {"method": "dog+orientation+orientation+sift"}, "cannot run on the GPU"),
        (np.zeros((20, 20)), {"max_features": 0}, "max_features"),
        (np.zeros((20, 20)), {"spread": 2}, "spread"),
        (np.zeros((20, 20)), {"mask": np.ones((5, 5))}, "the mask is 5 × 5"),
    ],
)
def test_bad_input(device, image, options, cause):
    with pytest.raises(tp.TiepointError, match=cause):
        tp.extract(image, device="cuda", **options)


def test_match_refines_on_the_pyramid_from_the_device(picture):
    a, b = picture[:, 3:], picture[:, :-3]
    options = {"method": "sift", "model": "translation", "effort": "fast", "filters": ()}
    options["max_features"] = max(picture.size // 400, 20)
    ours, theirs = tp.match(a, b, device="cuda", **options), tp.match(a, b, **options)
    assert ours
    assert abs(len(ours.points_a) - len(theirs.points_a)) <= 0.01 * len(theirs.points_a)
    np.testing.assert_allclose(ours.matrix[:2, 2], (3, 0), atol=0.02)
    assert ours.rms == pytest.approx(theirs.rms, abs=0.005)


@pytest.mark.parametrize("method", ["dog+tienet", "sift"])
def test_a_graph_gives_each_image_its_own_features(card, picture, method):
    images = [picture, picture[::-1], np.zeros_like(picture), picture[:, ::-1]]
    expected = []
    for image in images:
        extraction._plans.clear()
        with torch.inference_mode():
            expected.append(tp.extract(image, method, device="cuda"))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda image: tp.extract(image, method, device="cuda"), images * 5))
    assert all(plan.graph for plan in extraction._plans.values())
    found += tp.extract_many(images * 12, method, device="cuda")
    for ours, theirs in zip(found, expected * 17, strict=True):
        assert all(map(torch.equal, ours.tensors, theirs.tensors))


def test_a_full_card_drops_its_graphs_or_says_so_and_recovers(card, picture):
    expected, total = tp.extract(picture, device="cuda"), torch.cuda.get_device_properties(card).total_memory
    before = torch.cuda.memory_allocated()
    list(tp.extract_many([picture] * 32, device="cuda"))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 1e7) / total)
    try:
        assert len(tp.extract(np.tile(picture, (3, 3, 1)), device="cuda")) == 8000
        with pytest.raises(tp.TiepointError, match="too little free memory") as held:
            tp.extract(np.zeros((12_000, 12_000), np.uint8), device="cuda")
        assert torch.cuda.memory_allocated() <= before, held
        assert_identical(tp.extract(picture, device="cuda"), expected)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_list_that_fills_inside_a_graph_grows(card, picture, monkeypatch):
    expected = tp.extract(picture, device="cuda")
    extraction._plans.clear()
    monkeypatch.setattr(extraction, "PIXELS_PER_CANDIDATE", 1000)
    for _ in range(3):
        tp.extract(0 * picture, device="cuda")
    for _ in range(3):
        assert_identical(tp.extract(picture, device="cuda"), expected)


def test_a_large_image_in_tiles(card, picture):
    large = np.tile(picture, (5, 9, 1)) + np.random.default_rng(0).normal(0, 3, (1, 9 * 487, 1))
    large += np.random.default_rng(1).normal(0, 3, (len(large), 1, 1))
    options = {"max_features": 100_000}
    assert_agree(tp.extract(large, device="cuda", **options), tp.extract(large, **options))
