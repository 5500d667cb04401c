import json
import pickle
import shutil

import numpy as np
import PIL.Image
import pytest
import skimage.data
from scenes import texture, transfer
from scipy.spatial import ConvexHull

import tiepoint as tp
from tiepoint.cli import main
from tiepoint.tasks.collection.search.outline import corners, outline

FACE = skimage.data.astronaut()[80:220, 150:290, 1]  # 90 across and 80 down in its scene


def test_an_object_is_found_and_outlined(album):
    hits = pickle.loads(pickle.dumps(tp.search(FACE, store=album.store.path)))
    assert {hit.name for hit in hits} == {name for name in album.truth if name.startswith("a/")}
    for hit in hits:
        expected = transfer(album.truth[hit.name], corners((140, 140)) + np.array([90, 80]))
        assert np.abs(hit.outline - expected).max() < 1.5
    assert [hit.name for hit in tp.search(FACE, store=album.store, top=1)] == [hits[0].name]
    assert (
        tp.search(texture((128, 128), 5), store=album.store) == tp.search(0 * FACE, store=album.store) == ()
    )


def test_a_mask_picks_the_object(album):
    query, mask = np.hstack([FACE, skimage.data.camera()[100:240, 200:340]]), np.zeros((140, 280), bool)
    mask[:, 140:] = True
    hits = tp.search(query, store=album.store, mask=mask)
    assert {hit.name for hit in hits} == {"=b1.png", "b2.png", "é.JPG"}
    for hit in hits:
        back = transfer(np.linalg.inv(album.truth[hit.name]), hit.outline)
        assert (back > (98, 38)).all() and (back < (242, 182)).all() and (np.ptp(back, axis=0) > 100).all()


def test_outlines_stay_in_the_picture():
    points = np.random.default_rng(0).uniform(10, 40, (50, 2))
    seen = {"points_a": points, "points_b": points, "inliers": np.ones(50, bool)}
    beyond_horizon = tp.Geometry(
        model="homography", matrix=-np.array([[1, 0, 0], [0, 1, 0], [-0.02, 0, 1]]), **seen
    )
    found = outline(beyond_horizon, corners((100, 100)), (200, 150))
    assert np.allclose([found.min(0), found.max(0)], [[-0.5, -0.5], [199.5, 149.5]], atol=0.01)

    seen["points_b"] = np.vstack([points, [190, 20]])  # and a stray
    found = outline(
        tp.Geometry(model="fundamental", matrix=np.eye(3), **seen), corners((100, 100)), (200, 150)
    )
    assert sorted(found.tolist()) == sorted(points[ConvexHull(points).vertices].tolist())


def test_other_features_are_never_compared(album):
    with pytest.raises(tp.TiepointError, match="give the method that made it"):
        tp.search(FACE, store=album.store, method="sift")


def test_the_command(album, tmp_path, capsys, set_threads):
    PIL.Image.fromarray(FACE).save(tmp_path / "face.png")
    PIL.Image.fromarray(0 * FACE).save(tmp_path / "blank.png")

    def search(query, *more):
        status = main(["search", str(tmp_path / query), "--store", str(album.store.path), *map(str, more)])
        return status, *capsys.readouterr()

    status, out, _ = search("face.png", "--json", "-o", tmp_path / "hits.png")
    assert status == 0 and [len(hit["outline"]) for hit in json.loads(out)["hits"]] == [4] * 4
    sheet = np.asarray(tp.read_image(tmp_path / "hits.png")).astype(int)
    yellow = sheet[..., 0] - sheet[..., 2] > 150
    assert yellow[:, 480:].sum() > 4000 and not yellow[:360, :480].any()
    assert search("face.png", "--top", 1)[1].startswith("a/1.png: ")
    assert search("blank.png")[:2] == (1, "No picture shows the query\n")
    status, _, err = search("face.png", "-o", album.folder / "b2.png")
    assert status == 2 and "it is an input" in err


def test_a_store_is_searched_without_its_photographs(copy, rerun):
    store, _ = rerun(*copy)
    shutil.rmtree(copy[0])
    sheet = tp.draw_hits(FACE, tp.search(FACE, store=store, top=1))
    assert sheet.shape[1] == 968 and np.ptp(sheet[:20, 500:520]) == 0
