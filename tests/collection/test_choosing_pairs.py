import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.formats.text.pair_list import read_pairs
from tiepoint.tasks.collection.pairs.bridging import bridge
from tiepoint.tasks.collection.pairs.selection import checked_choice, select_pairs
from tiepoint.tasks.collection.retrieval import asmk, index
from tiepoint.tasks.collection.store.database import digest
from tiepoint.tasks.collection.view_graph import Link, supported_components

NAMES = ["a.jpg", "my photo.jpg", "día 1/b, c.JPG", "#1.jpg"]


def chosen(choice, count, positions=None, neighbours=4):
    similar = (np.arange(count)[:, None] + [7, 11]) % count
    return select_pairs(
        choice, list(map(str, range(count))), positions or [None] * count, neighbours, lambda: similar
    )


def test_the_default_grows_linearly():
    assert len(chosen("auto", 8)) == len(chosen("exhaustive", 8)) == 28
    assert len(chosen("auto", 1000)) == 2000 + 999 + 998
    assert chosen("sequential", 4).tolist() == [[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]]
    with pytest.raises(tp.TiepointError, match="choose them by retrieval"):
        checked_choice("exhaustive", range(10_000))


def test_gps_crosses_the_date_line_and_retrieves_for_the_unplaced():
    positions = [(0, 179.999, None), (0, 179.9, 5), (0, -179.999, 9000), (0, 179.89, None), None]
    assert chosen("gps", 5, positions, 1).tolist() == [[0, 2], [0, 4], [1, 3], [1, 4]]
    with pytest.raises(tp.TiepointError, match="no image has a GPS position"):
        chosen("gps", 5)


def test_retrieval_alone_finds_the_scenes(album, copy, rerun):
    store, done = rerun(*copy, pairs="retrieval", neighbours=2, seed=1)
    assert store.groups == album.store.groups and done["matching"] <= 14


def test_a_ranking_is_the_same_however_it_grew(copy, rerun, monkeypatch):
    def ranking():
        store, done = rerun(*copy, pairs="retrieval", neighbours=3)
        vocabulary = store.settings["vocabulary"]
        with store.work() as work:
            keys = [index.signature_key(vocabulary, photo.key) for photo in store.photos]
            scores = index.compare(work, keys, keys)
            kept = work[digest("ranking", vocabulary, 3)].arrays["partners"]
        assert np.array_equal(scores, scores.T)
        np.fill_diagonal(scores, -1)
        assert np.array_equal(kept, np.argsort(-scores, kind="stable")[:, :3])
        return done["ranking"]

    monkeypatch.setattr(index, "_COMPARED_AT_ONCE", 4)
    assert ranking() == 9
    (copy[0] / "a/2.png").rename(copy[0] / "hidden")
    assert 0 < ranking() < 8
    (copy[0] / "hidden").rename(copy[0] / "z.png")
    assert ranking() == 1


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("metric", "width", "dtype"), [("l2", 128, "u1"), ("l2", 40, "f4"), ("hamming", 61, "u1")]
)
def test_signatures_against_plain_numpy(metric, width, dtype):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 128, (300, width)).astype(dtype)
    points = tp.Keypoints.from_points(np.zeros((200, 2)))
    sets = [tp.Features(points, part, metric) for part in (rows[:200], rows[100:])]
    words = asmk.learn_words(np.tile(asmk.vectors_of(tp.Features(points, rows[50:250], metric)), (9, 1)))
    a, b = (asmk.sign(features, words) for features in sets)
    _, i, j = np.intersect1d(a[:, 0], b[:, 0], return_indices=True)
    agreement = 1 - np.bitwise_count((a[i, 1:] ^ b[j, 1:]).view(np.uint32)).sum(1) / 64
    expected = (agreement[agreement > 0.25] ** 3).sum() / np.sqrt(len(a) * len(b))
    assert expected > 0.05 and np.allclose(asmk.similarities([a], [a, b, b[:0]]), [[1, expected, 0]])


@pytest.mark.kernels
def test_signatures_with_every_word_in_more_than_one_vector_of_queries():
    signs = np.random.default_rng(0).integers(-(2**31), 2**31, (19, asmk.MOST_WORDS, 4))
    full = [np.c_[np.arange(asmk.MOST_WORDS), each].astype(np.int32) for each in signs]
    assert np.allclose(asmk.similarities(full, full[16:]), np.eye(19)[:, 16:], atol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg my photo.jpg\ndía 1/b, c.JPG #1.jpg\n",
        '\ufeffFirst;Second;Score\r\n;;\r\na.jpg;my photo.jpg;0,5\r\n"día 1/b, c.JPG";#1.jpg;1\r\n"";""',
        '# a.jpg #1.jpg\n./a.jpg, my photo.jpg,\n\n"di\u0301a 1\\b, c.JPG"\t"#1.jpg"',
    ],
)
def test_pairs_files_as_people_write_them(tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    assert read_pairs(tmp_path / "pairs.txt", NAMES) == [tuple(NAMES[:2]), tuple(NAMES[2:])]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a.jpg missing.jpg", "line 1 is not two of the images"),
        (b"#1.jpg a.jpg\na.jpg", "line 2 is not two"),
        (b"a.jpg #1.jpg a.jpg", "line 1 is not two"),
        (b"0 1\n1 2", "names no pair"),
        ("a.jpg #1.jpg".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_pairs_files(tmp_path, data, message):
    (tmp_path / "pairs.txt").write_bytes(data)
    with pytest.raises(tp.TiepointError, match=message):
        read_pairs(tmp_path / "pairs.txt", NAMES)


def test_bursts_of_like_shots_still_find_each_other(album, tmp_path, rerun):
    """Each retrieves only its own, and strangers lie between them by name."""
    for burst, view in (("a", "b2.png"), ("b", "blank.png"), ("c", "é.JPG")):
        for shot in range(4):
            shutil.copy(album.folder / view, tmp_path / f"{burst}{shot}.png")
    assert len(rerun(tmp_path, tmp_path / "p.db", pairs="retrieval", neighbours=2)[0].groups) == 2
    store, done = rerun(tmp_path, tmp_path / "p.db", neighbours=2)
    assert store.groups == ((0, 1, 2, 3, 8, 9, 10, 11),) and done["looking outward"]
    assert not +rerun(tmp_path, tmp_path / "p.db", neighbours=2)[1]


@pytest.mark.parametrize(("count", "kept"), [(10, [0, 1, 2, 3, 4]), (1000, [0, 1, 2, 3])])
def test_among_many_images_one_weak_link_joins_nothing(count, kept):
    """Image 2 has two weak links to a strong pair, 3 has a weak one to 2 only, and 4 has an ample one."""
    pairs = {(0, 1): 500, (0, 2): 35, (0, 4): 70, (1, 2): 35, (2, 3): 35}
    links = [Link(a, b, "", 50, significance) for (a, b), significance in pairs.items()]
    members = [SimpleNamespace(count=0)] * count
    assert bridge(None, members, links, None, "fast") == [links[i] for i in kept]


def test_support_adds_up_between_whole_groups():
    """1 and 2 join first. Only then do the two weak pairs with 0 count together, whichever way they point."""
    support = {(1, 2): 10, (0, 1): 6, (0, 2): 5, (0, 3): 4, (2, 3): 5, (4, 5): 9.9}
    labels = supported_components(7, support, 10)
    assert labels[0] == labels[1] == labels[2] and len(set(labels)) == 5
    assert supported_components(2, {}, 10) == [0, 1]
