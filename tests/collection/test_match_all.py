import csv
import json
import pickle

import numpy as np
import PIL.Image
import pytest
import skimage.data
from scenes import about_centre, photograph, texture, transfer, turn

import tiepoint as tp
from tiepoint.cli import main, progress
from tiepoint.tasks.collection.jobs import context
from tiepoint.tasks.collection.store import scratch


def errors(store, truth):
    """Of every match, in pixels."""
    found = []
    for pair in store.pairs():
        to_a, to_b = (truth[store.photos[image].name] for image in (pair.a, pair.b))
        a, b = store.keypoints(pair.a).xy[pair.matches[:, 0]], store.keypoints(pair.b).xy[pair.matches[:, 1]]
        found.append(np.hypot(*(transfer(to_b @ np.linalg.inv(to_a), a) - b).T))
    return np.concatenate(found)


def test_scenes_are_separated_and_the_rest_is_named(album):
    store = pickle.loads(pickle.dumps(album.store))
    names = [photo.name for photo in store.photos]
    assert [[names[i] for i in group] for group in store.groups] == [
        ["a/1.png", "a/2.png", "a/10.png", "a/my photo.png"],
        ["=b1.png", "b2.png", "é.JPG"],
    ]
    assert [names[i] for i in store.unconnected] == ["blank.png", "stranger.png"]
    assert list(store.unreadable) == ["broken.jpg"] and "truncated" in store.unreadable["broken.jpg"]
    assert store.pair_count == len(list(store.pairs())) == 9
    assert store.features(names.index("blank.png")).descriptors.shape == (0, 128)
    assert store.keypoints(names.index("blank.png")).xy.shape == (0, 2)
    expected = tp.extract(store.photos[0].path, max_features=500)
    assert np.array_equal(store.features(0).descriptors, expected.descriptors)
    with pytest.raises(tp.TiepointError, match="no image 9"):
        store.keypoints(9)


def test_refinement_brings_all_pairs_closer_to_the_truth(album, copy, rerun):
    rough, refined = errors(rerun(*copy, refine=False)[0], album.truth), errors(album.store, album.truth)
    assert np.median(refined) < min(0.07, np.median(rough) / 2)
    assert np.quantile(refined, 0.9) < np.quantile(rough, 0.9) / 2


def test_a_track_is_one_point_seen_once_in_each_image(album):
    store, spreads = album.store, []
    tracks = list(store.tracks())
    numbers = [store.track_numbers(i) for i in range(len(store.photos))]
    assert len(tracks) == store.track_count and sum(len(track) == 4 for track in tracks) > 30
    for number, track in enumerate(tracks):
        assert len(track) > 1 and (np.diff(track.images) > 0).all()
        assert {numbers[image][row] for image, row in zip(track.images, track.rows, strict=True)} == {number}
        backs = (np.linalg.inv(album.truth[store.photos[image].name]) for image in track.images)
        spreads.append(
            np.ptp([transfer(back, [xy]) for back, xy in zip(backs, track.xy, strict=True)], 0).max()
        )
    assert np.quantile(spreads, 0.9) < 1


def test_threads_and_scratch_files_change_nothing(album, tmp_path, rerun, contents, set_threads, monkeypatch):
    expected = list(album.store.observations())
    monkeypatch.setattr(scratch, "_SMALL", 1000)
    for count in (1, 8):
        set_threads(count)
        assert contents(rerun(album.folder, tmp_path / f"{count}.db")[0]) == contents(album.store)
        assert list(tp.Store(tmp_path / f"{count}.db").observations()) == expected
    assert sorted(file.name for file in tmp_path.iterdir()) == ["1.db", "8.db"]


def test_a_pair_does_not_depend_on_the_others(album, tmp_path, rerun):
    (alone,) = rerun([album.folder / "a/2.png", album.folder / "a/1.png"], tmp_path / "p.db")[0].pairs()
    among = next(pair for pair in album.store.pairs() if (pair.a, pair.b) == (1, 2))
    assert np.array_equal(alone.matches, among.matches) and np.array_equal(alone.matrix, among.matrix)


def test_only_pairs_between_groups_are_tried_harder(tmp_path, rerun):
    scene = skimage.data.astronaut()[..., 1]
    truth = {
        "front.png": np.eye(3),
        "near.png": about_centre(scene, turn(20)),
        "steep.png": about_centre(scene, np.diag([1, 0.2]) @ turn(30)),
    }
    for name, matrix in truth.items():
        PIL.Image.fromarray(photograph(scene, matrix).clip(0, 255).astype(np.uint8)).save(tmp_path / name)
    assert rerun(tmp_path, tmp_path / "p.db", max_features=1500)[0].unconnected == (2,)
    store, done = rerun(tmp_path, tmp_path / "p.db", max_features=1500, effort="auto")
    assert store.groups == ((0, 1, 2),) and done["trying harder"] == 1 and not done["matching"]
    assert sorted(len(pair.tried) > 1 for pair in store.pairs()) == [False, True]
    assert len(store.keypoints(2)) > len(store.features(2))
    assert np.quantile(errors(store, truth), 0.9) < 1


def test_other_methods_and_identical_files(album, tmp_path, rerun):
    for name in ("1.png", "2.png"):
        (tmp_path / name).write_bytes((album.folder / "b2.png").read_bytes())
    store, done = rerun(tmp_path, tmp_path / "p.db", method="dog+patch", pairs="retrieval")
    assert store.groups == ((0, 1),) and done["extracting"] == 1


def test_nothing_but_blank_frames_is_a_result(album, tmp_path, rerun):
    store, _ = rerun(album.folder / "blank.png", tmp_path / "p.db", pairs="retrieval", effort="auto")
    assert (store.groups, store.unconnected, list(store.tracks())) == ((), (0,), [])
    assert tp.search(album.folder / "b2.png", store=store) == ()


def test_exif_gives_cameras_and_neighbours(tmp_path, rerun):
    pixels = np.uint8(255 * texture((90, 400)))
    for name, step in {"c": 0, "a": 1, "d": 3, "b": 4}.items():
        exif = PIL.Image.Exif()
        exif.update({271: "Acme", 272: "One", 274: 6})
        exif.get_ifd(0x8769)[41989] = 50
        gps = {1: "S", 2: (33.0, 30.0, float(step)), 3: "W", 4: (70.0, 15.0, 0.0), 5: b"\1", 6: 12.5}
        exif.get_ifd(0x8825).update(gps)
        PIL.Image.fromarray(pixels[:, 20 * step :][:, :135]).save(
            tmp_path / f"{name}.jpg", exif=exif, quality=95
        )
    store, _ = rerun(tmp_path, tmp_path / "p.db", pairs="gps", neighbours=1)
    assert [(pair.a, pair.b) for pair in store.pairs()] == [(0, 2), (1, 3)]
    photo = store.photos[2]
    assert (photo.size, photo.orientation, photo.device) == ((90, 135), 6, "Acme One")
    assert photo.position == (-33.5, -70.25, -12.5)
    assert np.allclose(photo.camera.matrix, [[187.5, 0, 44.5], [0, 187.5, 67], [0, 0, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": "exhaustiv"}, "did you mean 'exhaustive'"),
        ({"pairs": "missing.txt"}, "cannot read pairs"),
        ({"neighbours": 0}, "neighbours must be"),
        ({"effort": "all"}, "unknown effort"),
        ({"device": "tpu"}, "unknown device"),
        ({"cluster": ""}, "a scheduler's address"),
        ({"colmap": "x", "hloc": "x", "photos": __file__}, "is named for two outputs"),
        ({"store": "p.jpg"}, "its extension must be"),
        ({"photos": "nowhere"}, "no file or folder 'nowhere'"),
        ({"photos": "."}, "there are no images"),
        ({"photos": [np.zeros((9, 9))]}, "a folder or a list of paths"),
    ],
)
def test_bad_options_leave_no_file(album, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tp.TiepointError, match=message):
        tp.match_all(**{"photos": album.folder, "store": "p.db"} | options)
    assert not list(tmp_path.iterdir())


def test_the_command(album, copy, tmp_path, capsys, set_threads):
    folder, store = map(str, copy)
    line = ["match-all", folder, "--store", store, "-n", "500", "--effort", "fast"]
    assert main([*line, "-o", str(tmp_path / "tracks.csv")]) == 0
    out = capsys.readouterr().out
    assert "9 images, 9 verified pairs" in out and "2 unconnected\n  blank.png\n  stranger.png" in out
    assert "1 unreadable\n  broken.jpg: the file is truncated" in out
    with (tmp_path / "tracks.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(map(len, album.store.tracks()))
    assert {row["image"] for row in rows} == set(album.truth) - {"=b1.png"} | {"./=b1.png"}
    assert np.allclose(
        [float(rows[0]["x"]), float(rows[0]["y"])], next(album.store.tracks()).xy[0], atol=1e-3
    )

    (tmp_path / "pairs.txt").write_text("a/1.png stranger.png\nbroken.jpg b2.png\n")
    assert main([*line, "--pairs", str(tmp_path / "pairs.txt"), "--json"]) == 1
    assert len(json.loads(capsys.readouterr().out)["unconnected"]) == 9


def test_the_tracks_do_not_replace_another_output(copy, tmp_path, capsys):
    both = str(tmp_path / "x.csv")
    assert main(["match-all", str(copy[0]), "--store", str(copy[1]), "--colmap", both, "-o", both]) == 2
    assert "is named for two outputs" in capsys.readouterr().err


def test_an_export_onto_the_store_is_not_told_to_overwrite_it(copy):
    with pytest.raises(tp.TiepointError, match="it is an input"):
        tp.match_all(copy[0], store=copy[1], colmap=copy[1])


def test_tracks_keep_a_name_that_needs_quotes(album, tmp_path, rerun):
    for name, view in {"1.png": "a/1.png", "2, b.png": "a/2.png"}.items():
        (tmp_path / name).write_bytes((album.folder / view).read_bytes())
    tp.write_tracks(rerun(tmp_path, tmp_path / "p.db", refine=False)[0], tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row[:2] for row in rows[:3]] == [["track", "image"], ["0", "1.png"], ["0", "2, b.png"]]
    with pytest.raises(tp.TiepointError, match="must be a Store, not str"):
        tp.write_tracks("p.db", tmp_path / "t.csv")


def test_a_link_that_leads_to_itself_stops_no_export(copy, rerun, tmp_path):
    (copy[0] / "loop.jpg").symlink_to("loop.jpg")
    store, _ = rerun(*copy, colmap=tmp_path / "colmap.db")
    assert "loop.jpg" in store.unreadable and (tmp_path / "colmap.db").exists()


def test_progress_tells_the_rate_and_the_time_left(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with progress.shown() as show:
        for clock[0], done in ((5, 0), (6, 10), (25, 400)):
            show("matching", done, 2000)
    assert capsys.readouterr().err.strip() == "matching        400 of 2,000, 20.0/s, 0:01:20 left"


def test_images_too_large_to_hold_are_matched_but_not_refined(album, tmp_path, rerun, monkeypatch):
    with PIL.Image.open(album.folder / "a/1.png") as image:
        image.save(tmp_path / "1.png")
        image.resize((240, 225)).save(tmp_path / "2.png")
    monkeypatch.setattr(context, "_MOST_PIXELS", 60_000)
    store, done = rerun(tmp_path, tmp_path / "p.db")
    assert store.track_count > 50 and not done["cutting patches"]
    assert all(np.array_equal(store.keypoints(i).xy, store.features(i).keypoints.xy) for i in (0, 1))
