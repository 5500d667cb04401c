"""Databases in both directions, against pycolmap."""

import shutil
import sqlite3

import numpy as np
import PIL.Image
import pycolmap
import pytest
import rooms
from PIL.TiffImagePlugin import IFDRational
from scenes import blob, transfer
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.cli import main
from tiepoint.formats.interchange.colmap.cameras import colmap_from_upright, from_intrinsics, to_intrinsics

pycolmap.logging.minloglevel = pycolmap.logging.ERROR
BLANK = np.full((40, 60), 90, np.uint8)


def export(folder, **options):
    tp.match_all(folder, store=folder / "project.db", colmap=folder / "colmap.db", **options)
    return pycolmap.Database.open(folder / "colmap.db")


def test_a_blob_is_at_its_stored_position_under_every_orientation(tmp_path):
    stored = PIL.Image.fromarray((255 * blob((40, 60), 18, 22, 3)).astype(np.uint8))
    for orientation in range(1, 9):
        (exif := PIL.Image.Exif())[0x0112] = orientation
        stored.save(tmp_path / f"my photo {orientation}.jpg", exif=exif, quality=100)
    rooms.save_turned(BLANK, tmp_path / "void.png", 1)
    with export(tmp_path, max_features=1) as database:
        *turned, blank = database.read_all_images()
        assert [image.name for image in turned] == [f"my photo {n}.jpg" for n in range(1, 9)]
        assert {(camera.width, camera.height) for camera in database.read_all_cameras()} == {(60, 40)}
        for image in turned:
            assert np.allclose(database.read_keypoints(image.image_id)[:, :2], (18.5, 22.5), atol=0.05)
        assert len(database.read_keypoints(blank.image_id)) == 0
    assert len(tp.read_colmap(tmp_path / "colmap.db")[0]["void.png"]) == 0


def test_each_stored_matrix_fits_its_stored_points(matched, tmp_path):
    tp.write_colmap(matched, tmp_path / "colmap.db")
    with pycolmap.Database.open(tmp_path / "colmap.db") as database:
        assert database.num_descriptors() == 0  # which COLMAP would take for SIFT's
        assert database.num_verified_image_pairs() == matched.pair_count >= 8
        for pair in matched.pairs():
            geometry = database.read_two_view_geometry(pair.a + 1, pair.b + 1)
            assert np.array_equal(geometry.inlier_matches, pair.matches)
            a, b = (
                database.read_keypoints(n + 1)[rows, :2]
                for n, rows in zip((pair.a, pair.b), pair.matches.T, strict=True)
            )
            if pair.model == "fundamental":
                assert np.median(pycolmap.compute_squared_sampson_error(a, b, geometry.F)) < 0.1**2
            else:
                assert np.median(np.hypot(*(transfer(geometry.H, a) - b).T)) < 0.3


def test_a_homography_is_stored_for_a_flat_scene(camera, tmp_path):
    rooms.save_turned(camera[100:300, 100:400], tmp_path / "a.png", 6)
    rooms.save_turned(np.rot90(camera[120:320, 90:390], 2), tmp_path / "b.png", 1)
    with export(tmp_path, max_features=200) as database:
        geometry = database.read_two_view_geometry(1, 2)
        a, b = (database.read_keypoints(n + 1)[geometry.inlier_matches[:, n], :2] for n in (0, 1))
    assert geometry.config == pycolmap.TwoViewGeometryConfiguration.PLANAR_OR_PANORAMIC
    assert np.median(np.hypot(*(transfer(geometry.H, a) - b).T)) < 0.1


@pytest.fixture(scope="module")
def theirs(room, tmp_path_factory):
    path = tmp_path_factory.mktemp("theirs") / "colmap.db"
    pycolmap.extract_features(
        path, room[0], extraction_options=pycolmap.FeatureExtractionOptions(num_threads=1)
    )
    pycolmap.match_exhaustive(path, pycolmap.FeatureMatchingOptions(num_threads=1))
    return path


@pytest.mark.parametrize("method", ["sift", "rootsift"])
def test_our_sift_is_stored_as_colmap_stores_its_own(room, theirs, tmp_path, method):
    options = {"method": method, "max_features": 1000, "colmap": tmp_path / "colmap.db"}
    tp.match_all(room[0] / "b.png", store=tmp_path / "project.db", **options)
    tables = []
    for path in (theirs, tmp_path / "colmap.db"):
        with pycolmap.Database.open(path) as database:
            image = database.read_image_with_name("b.png").image_id
            tables += [database.read_keypoints(image), database.read_descriptors(image).data / 512]
    a, rows_a, b, rows_b = tables
    gaps, nearest = KDTree(b).query(a)
    same = gaps < 0.6
    assert same.sum() > 100
    assert abs(np.median(b[nearest[same]] - a[same], axis=0)).max() < 0.03
    assert np.median((rows_a[same] * rows_b[nearest[same]]).sum(1)) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("with_matches", [False, True])
def test_colmaps_features_come_in_upright(room, theirs, tmp_path, with_matches):
    before = {path: path.read_bytes() for path in theirs.parent.iterdir()}
    given = ["--features", str(theirs), *["--matches", str(theirs)] * with_matches]
    assert main(["match-all", str(room[0]), "--store", f"{tmp_path}/project.db", "--no-refine", *given]) == 0
    assert before == {path: path.read_bytes() for path in theirs.parent.iterdir()}
    store = tp.Store(tmp_path / "project.db")
    assert len(store.groups[0]) == 5 and store.track_count > 200
    for pair in store.pairs():
        (ra, ta), (rb, tb) = (room[1][store.photos[n].name] for n in (pair.a, pair.b))
        rotation, inverse = rb @ ra.T, np.linalg.inv(rooms.MATRIX)
        truth = inverse.T @ np.cross(np.eye(3), tb - rotation @ ta) @ rotation @ inverse
        a, b = store.keypoints(pair.a).xy[pair.matches[:, 0]], store.keypoints(pair.b).xy[pair.matches[:, 1]]
        assert np.median(pycolmap.compute_squared_sampson_error(a, b, truth)) < 0.2**2
    with pytest.raises(tp.TiepointError, match="holds another tool's features"):
        tp.search(room[0] / "a.jpg", store=store)


def test_reading_undoes_the_half_pixel_for_every_keypoint_layout(tmp_path):
    with pycolmap.Database.open(tmp_path / "colmap.db") as database:
        lens = database.write_camera(
            pycolmap.Camera(model="PINHOLE", width=60, height=40, params=[9, 9, 30, 20])
        )
        for name, shape in {"two": [], "four": [3, np.pi / 2], "six": [0, -3, 3, 0]}.items():
            image = database.write_image(pycolmap.Image(name=name, camera_id=lens))
            database.write_keypoints(image, np.float32([[10.5, 20.5, *shape]] * 2))
        database.write_matches(3, 1, np.uint32([[0, 1]]))
    features, matches = tp.read_colmap(tmp_path / "colmap.db")
    assert all(
        each.keypoints.xy[0].tolist() == [10, 20] and each.size == (60, 40) for each in features.values()
    )
    assert np.allclose(features["four"].keypoints.frames, features["six"].keypoints.frames, atol=1e-6)
    assert matches["two", "six"].indices.tolist() == [[1, 0]]


def test_exif_gives_shared_cameras_and_positions(tmp_path):
    place = {0x8825: {1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 15.0, 0.0), 6: 40.0}}
    for name, focal, orientation in [("a", 50, 1), ("b", 50, 6), ("c", 24, 1)]:
        tags = {0x010F: "Maker", 0x0110: "One", 0x8769: {0xA405: focal}} | (place if name == "b" else {})
        rooms.save_turned(BLANK.T if orientation == 6 else BLANK, tmp_path / f"{name}.jpg", orientation, tags)
    for name in "de":
        rooms.save_turned(BLANK, tmp_path / f"{name}.jpg", 1)
    with export(tmp_path) as database:
        assert [image.camera_id for image in database.read_all_images()] == [1, 1, 2, 3, 4]
        first, *_, last = database.read_all_cameras()
        assert first.has_prior_focal_length and np.allclose(first.params, [60 * 50 / 36, 30, 20, 0])
        assert not last.has_prior_focal_length and np.allclose(last.params, [72, 30, 20, 0])
        (prior,) = database.read_all_pose_priors()
        assert prior.corr_data_id.id == 2 and np.allclose(prior.position, [-33.5, 151.25, 40])
    with export(tmp_path, camera="shared", overwrite=True) as database:
        assert database.num_cameras() == 1
    with pytest.raises(tp.TiepointError, match="differ in size"):
        export(tmp_path, camera="50,50,20,20", overwrite=True)


def test_a_focal_length_in_millimetres_shares_cameras_as_in_colmap(tmp_path):
    shots = [("One", 50), ("One", 50), ("One", 24), ("Two", 24), ("Two", 24), ("Two", None), ("Two", None)]
    for number, (model, focal) in enumerate(shots):
        tags = {0x010F: "Maker", 0x0110: model} | ({0x8769: {0x920A: IFDRational(focal)}} if focal else {})
        rooms.save_turned(BLANK, tmp_path / f"photos/{number}.jpg", 1, tags)
    with pycolmap.Database.open(tmp_path / "theirs.db") as theirs:
        pycolmap.import_images(tmp_path / "theirs.db", tmp_path / "photos")
        expected = [image.camera_id for image in theirs.read_all_images()]
    with export(tmp_path / "photos") as ours:
        assert [image.camera_id for image in ours.read_all_images()] == expected == [1, 1, 2, 3, 3, 4, 5]
        assert not any(camera.has_prior_focal_length for camera in ours.read_all_cameras())


def test_colmap_can_add_an_image_and_still_map(room, matched, tmp_path):
    path, photos = tmp_path / "colmap.db", shutil.copytree(room[0], tmp_path / "photos")
    tp.write_colmap(matched, path, camera=rooms.MATRIX)
    shutil.copy(photos / "a.jpg", photos / "new.jpg")
    pycolmap.import_images(path, photos, image_names=["new.jpg"])
    with pycolmap.Database.open(path) as database:
        first, new = (database.read_image_with_name(name).image_id for name in ("a.jpg", "new.jpg"))
        database.write_keypoints(new, database.read_keypoints(first))
        for other in range(first + 1, new):
            database.write_two_view_geometry(new, other, database.read_two_view_geometry(first, other))
        assert (database.num_frames(), database.num_rigs()) == (6, database.num_cameras())
    options = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=0)
    assert pycolmap.incremental_mapping(path, photos, tmp_path / "sparse", options)[0].num_reg_images() == 6


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("lens", [None, [-0.2, 0.05, 0.01, -0.02], [-0.2, 0.05, 0.01, -0.02, 0.1]])
def test_a_calibration_sees_the_same_rays_in_colmap(orientation, lens):
    camera, size = tp.Camera([[300, 0, 150], [0, 310, 130], [0, 0, 1]], lens), (320, 240)
    row, to_theirs = to_intrinsics(camera, size, orientation), colmap_from_upright(size, orientation)
    theirs = pycolmap.Camera(model=pycolmap.CameraModelId(row.model), params=row.parameters)
    rays = np.random.default_rng(0).uniform(-0.4, 0.4, (20, 2))
    seen = theirs.img_from_cam(np.c_[rays @ to_theirs[:2, :2].T, np.ones(20)])
    assert np.allclose(seen, transfer(to_theirs, camera.distort(transfer(camera.matrix, rays))))
    back = from_intrinsics(row.model, theirs.params, size, orientation)
    assert np.allclose(back.matrix, camera.matrix) and np.allclose(back.distort(seen), camera.distort(seen))


def test_a_database_is_never_replaced_unasked(room, matched, tmp_path, capsys):
    target, store = tmp_path / "colmap.db", tmp_path / "project.db"
    target.write_bytes(b"months of work")
    command = ["match-all", str(room[0]), "--store", str(store), "--colmap"]
    assert main([*command, str(target)]) == 2 and "--overwrite" in capsys.readouterr().err
    assert main([*command, str(store), "--overwrite"]) == 2 and "is an input" in capsys.readouterr().err
    assert target.read_bytes() == b"months of work" and list(tmp_path.iterdir()) == [target]
    with pytest.raises(tp.TiepointError, match="is an input"):
        tp.write_colmap(matched, matched.path, overwrite=True)


def test_replacing_a_database_drops_its_journal(matched, tmp_path):
    old = sqlite3.connect(tmp_path / "old.db", isolation_level=None)
    old.executescript("PRAGMA journal_mode = WAL; CREATE TABLE images (x)")
    for ending in ("", "-wal"):  # as a killed COLMAP leaves them
        (tmp_path / f"colmap.db{ending}").write_bytes((tmp_path / f"old.db{ending}").read_bytes())
    old.close()
    tp.write_colmap(matched, tmp_path / "colmap.db", overwrite=True)
    assert len(tp.read_colmap(tmp_path / "colmap.db")[0]) == 5


def test_a_failed_export_keeps_the_old_file(matched, tmp_path, monkeypatch):
    def full(_):
        raise sqlite3.OperationalError("database or disk is full")

    (tmp_path / "colmap.db").write_bytes(b"old")
    monkeypatch.setattr(tp.Store, "pairs", full)
    with pytest.raises(tp.TiepointError, match=r"cannot write .*colmap\.db.*disk is full"):
        tp.write_colmap(matched, tmp_path / "colmap.db", overwrite=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_other_files_are_not_taken_for_a_database(room, matched):
    for path, cause in [(matched.path, "COLMAP's tables"), (room[0] / "a.jpg", "not an SQLite file")]:
        with pytest.raises(tp.TiepointError, match=cause):
            tp.read_colmap(path)
