"""hloc's files, read and written here with h5py in the way that hloc does."""

import h5py
import numpy as np
import pytest
import rooms

import tiepoint as tp
from tiepoint.cli import main


@pytest.fixture(scope="module")
def exported(matched, tmp_path_factory):
    tp.write_hloc(matched, folder := tmp_path_factory.mktemp("hloc") / "out")
    return folder


def test_the_layout_is_hlocs_and_its_matcher_would_agree(matched, exported):
    lines = [line.split() for line in (exported / "pairs.txt").read_text("utf-8").split("\n")[:-1]]
    assert len(lines) == matched.pair_count
    with h5py.File(exported / "features.h5") as features, h5py.File(exported / "matches.h5") as matches:
        turned = features["b.png"]
        assert turned["image_size"][()].tolist() == [240, 320] and turned["keypoints"].dtype == np.float32
        x, y = matched.keypoints(1).xy.T
        assert np.allclose(turned["keypoints"], np.c_[y, 319 - x], atol=1e-4)
        assert np.allclose(np.linalg.norm(np.float32(turned["descriptors"]), axis=0), 1, atol=1e-2)
        for (a, b), pair in zip(lines, matched.pairs(), strict=True):
            group = matches[a.replace("/", "-")][b.replace("/", "-")]
            partners = group["matches0"][()]
            assert partners.shape == group["matching_scores0"].shape == features[a]["scores"].shape
            assert np.array_equal(partners[pair.matches[:, 0]], pair.matches[:, 1])
            assert (partners >= 0).sum() == len(pair.matches)
            cosines = np.float32(features[a]["descriptors"]).T @ np.float32(features[b]["descriptors"])
            assert (cosines.argmax(1) == partners)[partners >= 0].mean() > 0.6


def test_an_export_comes_back_in(room, matched, exported, tmp_path):
    given = {"features": exported / "features.h5", "matches": exported / "matches.h5"}
    store = tp.match_all(room[0], store=tmp_path / "project.db", refine=False, **given)
    assert store.pair_count == matched.pair_count
    for image in range(5):
        assert np.allclose(store.keypoints(image).xy, matched.keypoints(image).xy, atol=1e-3)
        assert np.allclose(store.keypoints(image).frames, matched.keypoints(image).frames, atol=1e-3)


@pytest.mark.parametrize("key", ["db-a_1.jpg/b_2.jpg", "db-a_1.jpg_b_2.jpg"])
def test_hlocs_own_types_and_keys_are_read(tmp_path, key):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        for name in ("db/a_1.jpg", "b_2.jpg"):
            file[f"{name}/keypoints"] = np.float16([[1, 2], [3, 4], [5, 6]])
            file[f"{name}/descriptors"], file[f"{name}/image_size"] = np.eye(8, 3, dtype=np.float16), (60, 40)
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file[f"{key}/matches0"], file[f"{key}/matching_scores0"] = (
            np.int16([2, -1, 0]),
            np.float16([0.5, 0, 1]),
        )
    features, matches = tp.read_hloc(tmp_path / "f.h5", tmp_path / "m.h5")
    assert features["db/a_1.jpg"].descriptors.shape == (3, 8) and features["b_2.jpg"].size == (60, 40)
    assert matches["db/a_1.jpg", "b_2.jpg"].indices.tolist() == [[0, 2], [2, 0]]
    with pytest.raises(tp.TiepointError, match="none of its groups has 'keypoints'"):
        tp.read_hloc(tmp_path / "m.h5")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["my photo.png", "b.png"], "white space"),
        (["a/b.png", "a-b.png"], "cannot tell 'a-b.png' from 'a/b.png'"),
    ],
)
def test_names_that_hloc_would_misread_fail_before_any_work(tmp_path, names, cause, capsys):
    for name in names:
        rooms.save_turned(np.zeros((9, 9), np.uint8), tmp_path / "photos" / name, 1)
    assert (
        main(["match-all", f"{tmp_path}/photos", "--store", f"{tmp_path}/p.db", "--hloc", f"{tmp_path}/h"])
        == 2
    )
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


def test_a_blank_image_is_exported_but_never_over_an_export(tmp_path):
    rooms.save_turned(np.zeros((64, 64), np.uint8), tmp_path / "blank.png", 1)
    store = tp.match_all(tmp_path, store=tmp_path / "project.db", hloc=tmp_path)
    features, matches = tp.read_hloc(tmp_path / "features.h5", tmp_path / "matches.h5")
    assert features["blank.png"].descriptors.shape == (0, 128) and not matches
    with pytest.raises(tp.TiepointError, match=r"features\.h5' exists"):
        tp.write_hloc(store, tmp_path)
    tp.write_hloc(store, tmp_path, overwrite=True)
