"""The search is exact, so its matches and scores must equal the CPU's."""

import numpy as np
import pytest
import torch

import tiepoint as tp
from tiepoint.gpu import nearest


def random_features(random, count, width, values, metric="l2"):
    """Few values give many ties, and a small image puts many rivals too close."""
    palette = np.linspace(0, 255, values).astype(np.uint8)
    keypoints = tp.Keypoints.from_points(random.integers(0, 30, (count, 2)))
    return tp.Features(keypoints, random.choice(palette, (count, width)), metric)


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_array_equal(ours.scores, theirs.scores)


@pytest.mark.parametrize(
    ("width", "values", "metric", "separation", "ratio", "mutual"),
    [
        (128, 256, "l2", 0, 0.99, True),
        (128, 2, "l2", 10, 0.99, True),
        (5, 3, "l2", 0, 1, False),
        (5, 4, "l2", 10, 1, True),
        (256, 2, "l2", 0, 1, True),
        (61, 256, "hamming", 10, 0.99, False),
    ],
)
def test_batches_of_unequal_sets(device, monkeypatch, width, values, metric, separation, ratio, mutual):
    monkeypatch.setattr(nearest, "PAIRS_AT_ONCE", 3)
    random, scale = np.random.default_rng(width + values), 11 if device.type == "cuda" else 1
    sets = [
        random_features(random, count, width, values, metric) for count in (0, 1, 70 * scale, 270 * scale)
    ]
    pairs = [(2, 3), (0, 2), (2, 0), (1, 2), (2, 1), (3, 2), (0, 0), (1, 1)]
    options = {"matcher": tp.Nearest(separation=separation), "ratio": ratio, "mutual": mutual}
    expected = list(tp.match_pairs(sets, pairs, **options))
    assert len(expected[0]) > 5
    for ours, theirs in zip(tp.match_pairs(sets, pairs, device="cuda", **options), expected, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("width", [1, 2, 7, 30, 64, 100, 127, 129, 200])
def test_every_way_of_padding_compiles_to_the_right_code(card, width):
    random = np.random.default_rng(width)
    a, b = (random_features(random, 999, width, 256) for _ in range(2))
    assert_same(tp.match_descriptors(a, b, ratio=1, device="cuda"), tp.match_descriptors(a, b, ratio=1))


def test_the_most_distant_bytes_do_not_overflow(device):
    a, b = np.full((2, 256), 255, np.uint8), np.zeros((3, 256), np.uint8)
    b[1, 0], a[1] = 1, 0
    options = {"ratio": 1, "mutual": False}
    tensors = [torch.tensor(side, device=device) for side in (a, b)]
    assert_same(
        tp.match_descriptors(*tensors, device="cuda", **options), tp.match_descriptors(a, b, **options)
    )


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (np.zeros((3, 128), np.float32), np.zeros((3, 128), np.float32), "not 128 × float32"),
        (np.zeros((3, 300), np.uint8), np.zeros((3, 300), np.uint8), "up to 256"),
        (np.zeros((3, 128), np.uint8), torch.zeros((3, 64), dtype=torch.uint8), "different kinds"),
        (np.zeros((3, 128), np.uint8), torch.zeros(128, dtype=torch.uint8), "shape"),
    ],
)
def test_bad_input(device, a, b, cause):
    with pytest.raises(tp.TiepointError, match=cause):
        tp.match_descriptors(a, b, device="cuda")
