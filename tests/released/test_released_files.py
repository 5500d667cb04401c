"""Files that releases wrote open whole. `make.py` made them, and says what they show."""

import json

import numpy as np
import pytest
import rooms
import skimage.data
import tifffile
from released import values

import tiepoint as tp

STORES = ["store-1", "store-1-tuned", "store-2", "store-2-tuned", "store-2-orb", "store-2-outside"]


def read(path):
    return json.loads(path.read_text())


def assert_within(old, new):
    """A record may gain entries, but keeps those that it had."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_within(value, new[key])
    else:
        assert old == new


@pytest.mark.parametrize("name", STORES)
def test_stores(data, name):
    expected = read(data / "34eb19d.json") | read(data / "eb02461.json")
    before = (data / f"{name}.db").read_bytes()
    assert values.of_store(tp.Store(data / f"{name}.db")) == expected[f"{name}.db"]
    assert (data / f"{name}.db").read_bytes() == before


@pytest.mark.parametrize("name", ["features", "geometry", "refusal"])
def test_results(data, name):
    tp.save(tp.load(data / f"{name}.npz"), data / "again.json")
    old, new = read(data / f"{name}.json"), read(data / "again.json")
    assert new["version"] >= old.pop("version")
    assert_within(old, new)


@pytest.mark.parametrize("name", ["tienet", "orb"])
def test_weights(data, name):
    found = values.of_weights(data / f"{name}.safetensors", data)
    expected = read(data / "34eb19d.json")["weights"][name]
    assert found["name"] == expected["name"]
    old, new = np.uint8(expected["descriptors"]), np.uint8(found["descriptors"])
    if name == "orb":
        assert np.unpackbits(old ^ new).mean() < 0.02
    else:
        assert abs(old.astype(int) - new).mean() < 1  # processors round differently


@pytest.fixture(params=["as released", "saved again"])
def aligned(data, request):
    """Applies the transform onto a reference, checks the pixels, and gives the TIFF that it wrote."""

    def aligned(reference):
        transform = tp.Transform.load(data / f"onto-{reference}.json")
        if request.param == "saved again":
            transform.save(data / "again.json")
            transform = tp.Transform.load(data / "again.json")
        assert np.array_equal(transform.matrices, [[[1, 0, 7], [0, 1, 4], [0, 0, 1]]])
        assert (transform.moving_size, transform.size) == ((128, 96), (140, 104))
        moving = tp.read_image(data / "moving.png").pixels
        if reference in ("imagej", "ome"):
            tifffile.imwrite(data / "moving.tif", moving, **{reference: True}, metadata={"axes": "YX"})
        else:
            tifffile.imwrite(data / "moving.tif", moving)
        tp.align(data / "moving.tif", transform, output=data / "out.tif")
        pixels = np.atleast_3d(tifffile.imread(data / "out.tif", key=0))[..., 0]
        assert pixels.shape == (104, 140)
        assert np.array_equal(pixels[4:100, 7:135], skimage.data.camera()[104:200, 157:285])
        return tifffile.TiffFile(data / "out.tif")

    return aligned


def test_a_transform_onto_a_plain_image(aligned):
    with aligned("plain") as out:
        assert not out.is_geotiff


def test_a_transform_onto_a_map(aligned):
    rasterio = pytest.importorskip("rasterio")
    with aligned("geotiff") as out, rasterio.open(out.filehandle.path) as placed:
        assert placed.crs.to_epsg() == 32633
        assert placed.transform[:6] == (0.05, 0, 500_000, 0, -0.05, 4_100_000)


def test_a_transform_with_imagejs_units(aligned):
    with aligned("imagej") as out:
        assert out.imagej_metadata["unit"] in ("um", "micron") and out.pages[0].resolution == (4, 4)


def test_a_transform_with_omes_units(aligned):
    with aligned("ome") as out:
        pixels = tifffile.xml2dict(out.ome_metadata)["OME"]["Image"]["Pixels"]
    assert pixels["PhysicalSizeX"] == pixels["PhysicalSizeY"] == 0.25
    assert pixels.get("PhysicalSizeXUnit", "µm") == "µm"  # OME's default


@pytest.mark.parametrize("name", ["flat", "rotating"])
def test_layouts(data, name):
    tp.Layout.load(data / f"layout-{name}.json").save(data / "again.json")
    old, new = read(data / f"layout-{name}.json"), read(data / "again.json")
    assert new["version"] >= old.pop("version")
    assert_within(old, new)


def test_layouts_place_pixels_as_they_did(data):
    scene = skimage.data.camera()
    tiles = scene[100:260, 100:300], scene[110:270, 190:390]
    mosaic = tp.stitch(tiles, layout=data / "layout-flat.json", exposure=False, blend=False).image
    assert np.array_equal(np.atleast_3d(mosaic)[10:160, :, 0], scene[110:260, 100:390])

    layout, rays = tp.Layout.load(data / "layout-rotating.json"), np.array([[0, 0, 1], [0.1, -0.2, 1]])
    seen = [rays @ (rooms.MATRIX @ rotation).T for rotation, _ in rooms.poses(3)]
    places = [layout.to_canvas(view, xy[:, :2] / xy[:, 2:]) for view, xy in enumerate(seen)]
    assert np.ptp(places, axis=0).max() < 1


@pytest.mark.parametrize("cameras", ["cameras.json", "sparse"])
def test_a_models_cameras_give_the_poses_of_the_evaluation(data, cameras):
    (data / "model" / cameras).rename(data / "photos" / cameras)
    now = tp.evaluate(data / "photos", "sift", max_features=150).record()
    old = read(data / "evaluation.json")
    assert np.median([pair["pose_error"] for pair in now["pairs"]]) < 3  # one wall can leave a pair ambiguous
    assert [(x["a"], x["b"]) for x in now["pairs"]] == [(x["a"], x["b"]) for x in old["pairs"]]
    assert old.keys() <= now.keys()
    for level in "methods", "scenes", "pairs":  # evaluations are read by users' programs, not by ours
        assert old[level][0].keys() <= now[level][0].keys()


@pytest.mark.parametrize(("tool", "name"), [("colmap", "store-2"), ("hloc", "store-2-tuned")])
def test_exports_hold_their_stores(data, tool, name):
    store = tp.Store(data / f"{name}.db")
    if tool == "hloc":
        features, matches = tp.read_hloc(data / "hloc/features.h5", data / "hloc/matches.h5")
    else:
        features, matches = tp.read_colmap(data / "model/colmap.db")
    names = [photo.name for photo in store.photos]
    assert list(features) == names and len(matches) == store.pair_count
    for number, photo in enumerate(store.photos):
        x, y = store.keypoints(number).xy.T
        stored = (x, y) if photo.orientation == 1 else (y, photo.size[0] - 1 - x)
        assert np.allclose(features[photo.name].keypoints.xy, np.transpose(stored), atol=1e-3)
    for pair in store.pairs():
        assert np.array_equal(matches[names[pair.a], names[pair.b]].indices, pair.matches)
