from dataclasses import replace

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.imaging.scale_space import PreparedImage

SHIFT = [30, 20]


@pytest.fixture(scope="module")
def images(camera):
    return camera[60:300, 100:380], camera[80:320, 130:410]


@pytest.fixture(scope="module")
def sides(images):
    a = tp.extract(images[0], max_features=400)
    a = a[(a.keypoints.xy > 60).all(1) & (a.keypoints.xy < 200).all(1)]
    a = a[np.unique(a.keypoints.xy // 16, axis=0, return_index=True)[1]][:40]
    b = tp.describe(images[1], replace(a.keypoints, xy=a.keypoints.xy - SHIFT))
    return a, b, tuple(PreparedImage(tp.Image(image)) for image in images)


@pytest.mark.parametrize("name", ["matchnet", "deepcompare", "gloss-snet"])
def test_it_overrules_a_wrong_nearest_neighbour(name, sides):
    a, b, spaces = sides
    count = len(a) // 2 * 2
    # Each feature's nearest neighbour is a stranger, and its partner comes second.
    own = np.eye(count, dtype="f4")
    a, b = replace(a[:count], descriptors=own), replace(b[:count], descriptors=0.9 * own + own[::-1])
    assert (np.diff(tp.match_descriptors(a, b, ratio=1).indices) != 0).all()
    matches = tp.Reranker(weights=name).match(a, b, ratio=0.9, mutual=True, images=spaces)
    assert len(matches) > 0.9 * count and (np.diff(matches.indices) == 0).all()
    assert ((matches.scores > 0) & (matches.scores < 1)).all()


def test_it_rejects_strangers_and_takes_any_count_and_metric(sides):
    a, b, spaces = sides

    def match(a, b):
        return tp.Reranker(weights="deepcompare-2ch").match(a, b, ratio=1, mutual=True, images=spaces)

    half = len(a) // 2
    assert len(match(a[:half], b[half:])) < half / 3
    assert [len(match(*pair)) for pair in [(a[:0], b), (a, b[:0]), (a[:1], b[:1])]] == [0, 0, 1]
    bits = [replace(f, descriptors=np.packbits(f.descriptors > 64, 1), metric="hamming") for f in (a, b)]
    assert (np.diff(match(*bits).indices) == 0).sum() > 0.9 * len(a)


def test_it_works_through_match_and_says_so_without_images(images, sides):
    found = tp.match(*images, matcher="deepcompare-2ch", model="translation", max_features=150, effort="fast")
    assert np.allclose(-found.matrix[:2, 2], SHIFT, atol=0.1)
    with pytest.raises(tp.TiepointError, match="give it images"):
        tp.match_descriptors(*sides[:2], matcher="matchnet")
