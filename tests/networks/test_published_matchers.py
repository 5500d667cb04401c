"""Our SuperGlue and LightGlue against two other libraries', on the same random weights."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import tiepoint as tp
from tiepoint.matching.learned.attentional import LightGlue, SuperGlue

transformers = pytest.importorskip("transformers")
kornia = pytest.importorskip("kornia")

SIZE, COUNT, WIDTH = (320, 240), 60, 32
TINY = {"encoder_hidden_sizes": [4, 4, 4, 4], "decoder_hidden_size": 4}


def features(length, name=""):
    random = np.random.default_rng(1)
    rows, sides = random.normal(size=(COUNT, length)), []
    for _ in range(2):
        keypoints = tp.Keypoints.from_points(
            random.random((COUNT, 2)) * SIZE,
            scales=random.uniform(1, 4, COUNT),
            angles=random.uniform(0.1, 6, COUNT),
            scores=random.random(COUNT),
        )
        own = random.permutation(rows + random.normal(0, 0.5, rows.shape)).astype(np.float32)
        own /= np.linalg.norm(own, axis=1, keepdims=True)
        sides.append(tp.Features(keypoints, own, descriptor=name, size=SIZE))
    return sides


def scrambled(network, **gains):
    """Every tensor random, with each layer strong enough to matter and weak enough to leave matches."""
    torch.manual_seed(0)
    for name, tensor in network.eval().state_dict().items():
        gain = next((gain for part, gain in gains.items() if part in name), 1)
        if tensor.ndim > 1:
            tensor.normal_(0, gain / tensor.shape[1] ** 0.5)
        elif tensor.is_floating_point() and "thresholds" not in name:
            scaling = name.endswith(("running_var", "weight"))
            tensor.uniform_(0.7, 1.3) if scaling else tensor.normal_(0, 0.03)
    return network.requires_grad_(False)


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr("tiepoint.networks.matching.attention._QUERIES", 25)


def batch(sides):
    parts = [(side.keypoints.xy, side.descriptors, side.keypoints.scores) for side in sides]
    return [torch.tensor(np.stack(part))[None] for part in zip(*parts, strict=True)]


def assert_same(ours, partners, scores):
    rows = np.flatnonzero(partners.numpy() >= 0)
    assert len(rows) >= 8
    np.testing.assert_array_equal(ours.indices, np.c_[rows, partners.numpy()[rows]])
    np.testing.assert_allclose(ours.scores, scores.numpy()[rows], atol=2e-4)


def test_superglue_equals_that_of_transformers(tmp_path, caplog):
    config = transformers.SuperGlueConfig(
        keypoint_detector_config=transformers.SuperPointConfig(**TINY, descriptor_decoder_dim=WIDTH),
        hidden_size=WIDTH,
        keypoint_encoder_sizes=[8, 16],
        gnn_layers_types=["self", "cross"] * 2,
        sinkhorn_iterations=30,
        matching_threshold=0.05,
    )
    gains = {"final_proj": 9, "query": 5, "key.": 5, "encoder.2": 0.15, "mlp.1": 0.4}
    theirs = scrambled(transformers.SuperGlueForKeypointMatching(config), **gains)
    theirs.save_pretrained(tmp_path)
    sides = features(WIDTH, "superpoint@12345678")
    partners, scores = theirs._match_image_pair(*batch(sides), *SIZE[::-1])[:2]
    assert_same(tp.match_descriptors(*sides, matcher=tmp_path), partners[0, 0], scores[0, 0])
    assert "non-commercial" in caplog.text

    with pytest.raises(
        tp.TiepointError, match="trained for published superpoint features, not for superpoint"
    ):
        SuperGlue(weights=tmp_path).trained_for("superpoint")
    with pytest.raises(tp.TiepointError, match="holds a superglue network, not a lightglue"):
        LightGlue(weights=tmp_path)
    with pytest.raises(tp.TiepointError, match="needs positions"):
        tp.match_descriptors(sides[0].descriptors, sides[1].descriptors, matcher=tmp_path)
    with pytest.raises(tp.TiepointError, match="descriptors of 32 numbers"):
        tp.match_descriptors(*features(16), matcher=tmp_path)
    many = sides[0][np.zeros(50_001, int)]
    with pytest.raises(tp.TiepointError, match="over the limit of 100,000"):
        tp.match_descriptors(many, many, matcher=tmp_path)
    unsized = [replace(side, size=None) for side in sides]
    assert len(tp.match_descriptors(*unsized, matcher=tmp_path)) >= 8
    assert len(tp.match_descriptors(unsized[0][:1], unsized[1][:1], matcher=tmp_path)) <= 1


GAINS = {"final_proj": 7, "q_proj": 5, "k_proj": 5, "Wqkv": 3, "to_qk": 5, "fc2": 0.08, "ffn.3": 0.08}


def test_lightglue_equals_that_of_transformers(tmp_path):
    config = transformers.LightGlueConfig(
        keypoint_detector_config=transformers.SuperPointConfig(**TINY, descriptor_decoder_dim=24),
        descriptor_dim=WIDTH,
        num_hidden_layers=3,
        depth_confidence=-1.0,
        width_confidence=-1.0,
        filter_threshold=0.01,
    )
    theirs = scrambled(transformers.LightGlueForKeypointMatching(config), **GAINS)
    theirs.save_pretrained(tmp_path)
    sides = features(24)
    mask = torch.ones(1, 2, COUNT, dtype=torch.int)
    partners, scores = theirs._match_image_pair(*batch(sides)[:2], *SIZE[::-1], mask=mask)[:2]
    ours = tp.match_descriptors(*sides, matcher=LightGlue(weights=tmp_path, stop=1, prune=1))
    assert_same(ours, partners.view(2, -1)[0], scores.view(2, -1)[0])


@pytest.mark.parametrize("framed", [False, True])
def test_lightglue_stops_and_prunes_as_kornias_does(tmp_path, framed):
    options = {"input_dim": WIDTH, "descriptor_dim": WIDTH, "n_layers": 4, "add_scale_ori": framed}
    theirs = kornia.feature.LightGlue(None, **options, filter_threshold=0.01)
    scrambled(theirs, **GAINS, matchability=30, token=8)
    for head, bias in zip(theirs.token_confidence, (2, 12, 0), strict=True):
        head.token[0].bias.fill_(bias)
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "lightglue.safetensors")
    sides = features(WIDTH, "rootsift" if framed else "")
    sides[1] = sides[1][:50]
    inputs = {
        f"image{k}": {
            name: torch.tensor(values, dtype=torch.float32)[None]
            for name, values in {
                "keypoints": side.keypoints.xy,
                "descriptors": side.descriptors,
                "scales": 2 * side.keypoints.scales,
                "oris": side.keypoints.angles % (2 * np.pi),
                "image_size": SIZE,
            }.items()
        }
        for k, side in enumerate(sides)
    }
    found = theirs(inputs)
    assert found["stop"] < 4 and found["prune0"].min() < found["prune0"].max()
    ours = tp.match_descriptors(
        *sides, matcher=LightGlue(weights=tmp_path / "lightglue.safetensors", threshold=0.01)
    )
    assert_same(ours, found["matches0"][0], found["matching_scores0"][0])
