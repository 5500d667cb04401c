"""A collection takes the options of `match`, and its store tells their work apart."""

import shutil
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from scenes import texture

import tiepoint as tp

LEFT = np.arange(240) < np.full((240, 1), 140)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "photos" / "masks").mkdir(parents=True)
    scene = (255 * texture((280, 280))).astype(np.uint8)
    for number, name in enumerate(["a.png", "b.png", "c.png"]):
        PIL.Image.fromarray(scene[9 * number :, 14 * number :][:240, :240]).save(folder.parent / name)
    return folder.parent


def reach(store):
    """How far to the right each image has keypoints."""
    return [store.keypoints(i).xy[:, 0].max() for i in range(len(store.photos))]


def test_one_mask_holds_for_all_and_other_work_is_kept(photos, rerun):
    assert min(reach(rerun(photos, "s.db")[0])) > 200
    store, done = rerun(photos, "s.db", masks=LEFT)
    assert max(reach(store)) < 142 and store.pair_count == 3 and done["extracting"] == 3
    PIL.Image.fromarray(LEFT).save(photos / "mask.png")
    store, done = rerun(photos, "s.db", masks=photos / "mask.png")
    assert len(store.photos) == 3 and max(reach(store)) < 142
    assert not done["extracting"] + done["matching"]
    (photos / "mask.png").unlink()
    with pytest.raises(tp.TiepointError, match="was made with masks"):
        rerun(photos, "s.db")
    assert max(reach(tp.Store("s.db"))) < 142
    hits = tp.search(photos / "a.png", store="s.db")
    assert len(hits) == 3 and max(hit.geometry.points_b[:, 0].max() for hit in hits) < 142
    rerun(photos, "s.db", masks="none")
    store, done = rerun(photos, "s.db")
    assert min(reach(store)) > 200 and not done["extracting"] + done["matching"]


def test_a_run_that_was_cut_short_remembers_that_it_had_masks(photos):
    with pytest.raises(ZeroDivisionError):
        tp.match_all(photos, store="s.db", masks=LEFT, progress=lambda *_: 1 / 0)
    with pytest.raises(tp.TiepointError, match="was made with masks"):
        tp.match_all(photos, store="s.db")


def test_a_folder_has_a_mask_for_each_name(photos, rerun):
    PIL.Image.fromarray(LEFT).save(photos / "masks" / "a.png.png")
    PIL.Image.fromarray(LEFT).save(photos / "masks" / "c.tif")
    store, _ = rerun(photos, "s.db", masks=photos / "masks")
    assert [x < 142 for x in reach(store)] == [True, False, True]
    PIL.Image.fromarray(LEFT[:99]).save(photos / "masks" / "c.tif")
    store, done = rerun(photos, "s.db", masks=photos / "masks")
    assert done["extracting"] == 1 and "the mask is 240 × 99" in store.unreadable["c.png"]


def test_further_attempts_keep_to_the_mask(photos, rerun):
    PIL.Image.fromarray(255 - np.array(PIL.Image.open(photos / "b.png"))).save(photos / "b.png")
    store, done = rerun(photos, "s.db", masks=LEFT, effort="auto")
    assert done["trying harder"] and store.groups == ((0, 1, 2),) and max(reach(store)) < 142
    assert rerun(photos, "s.db", masks=LEFT)[0].groups == ((0, 2),)


@dataclass(frozen=True)
class Above:
    """A filter that keeps the matches above a row."""

    name = "above"
    row: int

    def keep(self, a, b, matches):
        return a.xy[matches.indices[:, 0], 1] < self.row


class Nothing:
    name = "nothing"

    def match(self, a, b, **options):
        return tp.Matches(np.empty((0, 2), int), np.empty(0))


def test_the_matcher_and_the_filters_decide_and_are_part_of_the_keys(photos, rerun):
    for options, pairs, matched in [
        ({}, 3, 3),
        ({"matcher": Nothing()}, 0, 3),
        ({"filters": Above(0)}, 0, 3),
        ({"filters": iter([Above(200)])}, 3, 3),
        ({"filters": Above(200)}, 3, 0),
        ({"matcher": "nearest(separation=3)"}, 3, 3),
        ({}, 3, 0),
    ]:
        store, done = rerun(photos, "s.db", pairs="exhaustive", **options)
        assert (store.pair_count, done["matching"]) == (pairs, matched), options


def test_a_learned_matcher_links_the_images(photos, rerun):
    pytest.importorskip("torch")
    assert rerun(photos, "s.db", matcher="lightglue")[0].groups == ((0, 1, 2),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matcher": SimpleNamespace(correspond=None)}, "matcher SimpleNamespace reads the two images"),
        ({"matcher": "matchnet"}, "matcher matchnet reads the two images"),
        ({"matcher": "lightglue", "method": "orb"}, "was trained for"),
        ({"filters": "nonsense"}, "nonsense"),
        ({"masks": [LEFT] * 3}, "not a list"),
        ({"masks": "missing.png"}, "missing.png"),
        ({"masks": "others"}, "named after a photograph"),
    ],
)
def test_what_cannot_work_is_refused_before_a_store_is_made(photos, options, message):
    (photos.parent / "others").mkdir()
    shutil.copy(photos / "a.png", "others/z.png")
    with pytest.raises(tp.TiepointError, match=message):
        tp.match_all(photos, store="s.db", **options)
    assert not (photos.parent / "s.db").exists()
