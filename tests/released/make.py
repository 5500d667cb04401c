"""Makes the files in `data` with the code of past releases. They are never made again, only added to.

    git archive COMMIT | tar -x -C /tmp/COMMIT
    PYTHONPATH=/tmp/COMMIT/src python tests/released/make.py COMMIT

34eb19d comes first, since it makes the pictures. Each run also writes down what its own code reads from its
files, in COMMIT.json. A release that changes a format gets a function of its own here.
"""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import skimage.data
import tifffile

import tiepoint as tp

sys.path.insert(0, str(Path(__file__).parents[1]))
import rooms
from released import values

DATA = Path(__file__).parent / "data"
WORKSHOP = Path("/tmp/tiepoint")  # a store records where its photographs were
PHOTOS, PAIR = WORKSHOP / "photos", [WORKSHOP / "photos" / name for name in ("0.jpg", "1.jpg")]
UTM = [
    (33550, 12, 3, (0.05, 0.05, 0.0), True),
    (33922, 12, 6, (0, 0, 0, 500_000.0, 4_100_000.0, 0), True),
    (34735, 3, 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633), True),
]


def stores(version):
    """The default method, and one that only options objects can name."""
    made = {f"store-{version}.db": (PHOTOS, "dog+tienet", 150)}
    made[f"store-{version}-tuned.db"] = PAIR, values.tuned_method(), 100
    if version > 1:
        made[f"store-{version}-orb.db"] = PAIR, "orb", 200
    return {
        name: values.of_store(tp.match_all(photos, store=DATA / name, method=method, max_features=count))
        for name, (photos, method, count) in made.items()
    }


def results():
    features = tp.extract(PAIR[0], "sift", max_features=20)
    camera = tp.Camera(rooms.MATRIX)
    geometry = tp.match(*PAIR, max_features=100, model="essential", cameras=(camera, camera))
    refusal = tp.estimate(np.zeros((1, 2)), np.zeros((1, 2)))
    for name, result in {"features": features, "geometry": geometry, "refusal": refusal}.items():
        tp.save(result, DATA / f"{name}.npz")
        tp.save(result, DATA / f"{name}.json")


def transforms():
    """`moving.png` lies 7 pixels right of its references, and 4 below."""
    scene = skimage.data.camera()[100:, 150:]
    PIL.Image.fromarray(scene[4:100, 7:135]).save(DATA / "moving.png")
    microns = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeXUnit": "µm"}
    references = {
        "plain": {},
        "geotiff": {"extratags": UTM},
        "imagej": {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um", "axes": "YX"}},
        "ome": {"ome": True, "metadata": microns | {"axes": "YX"}},
    }
    for name, options in references.items():
        tifffile.imwrite(WORKSHOP / f"{name}.tif", scene[:104, :140], **options)
        tp.align(DATA / "moving.png", WORKSHOP / f"{name}.tif").transform.save(DATA / f"onto-{name}.json")


def layouts():
    scene = skimage.data.camera()
    tp.stitch([scene[100:260, 100:300], scene[110:270, 190:390]]).layout.save(DATA / "layout-flat.json")
    views = [rooms.render(rotation, np.zeros(3)) for rotation, _ in rooms.poses(3)]
    tp.stitch(views, motion="rotation", projection="cylindrical").layout.save(DATA / "layout-rotating.json")


def weights():
    tp.train("tienet", PHOTOS, DATA / "tienet.safetensors", start="tienet", minutes=1e-6, scenes=2)
    tp.train("orb", PHOTOS, DATA / "orb.safetensors", minutes=0.005)
    return {name: values.of_weights(DATA / f"{name}.safetensors", DATA) for name in ("tienet", "orb")}


def keys():
    """What a store of each method says of itself. Making them all would take megabytes."""
    recipe_of = importlib.import_module("tiepoint.tasks.collection.recipe").Recipe.checked  # as it then was

    known = tp.methods()
    names = [*known.detectors, *known.descriptors, *(f"dog+{name}+sift" for name in known.refiners)]
    recipes = {name: recipe_of(name, 8000, 0, "cpu") for name in names}
    listed = {name: [recipe.method.name, recipe.key] for name, recipe in recipes.items()}
    (DATA / "keys.json").write_text(json.dumps(listed) + "\n")


def at_34eb19d():
    for number, (pose, orientation) in enumerate(zip(rooms.poses(5)[:4], (1, 6, 1, 1), strict=True)):
        rooms.save_turned(rooms.render(*pose)[..., 0], PHOTOS / f"{number}.jpg", orientation, {0x010F: "Box"})
    (PHOTOS / "torn.jpg").write_bytes(b"\xff\xd8\xff")
    shutil.copytree(PHOTOS, DATA / "photos")
    for make in results, transforms, layouts, keys:
        make()
    read = stores(2) | {"weights": weights()}

    store = shutil.copy(DATA / "store-2.db", WORKSHOP)
    model = tp.reconstruct(PHOTOS, DATA / "model", camera=rooms.MATRIX, store=store, max_features=150)
    assert len(model.shots) == 4
    tp.write_hloc(tp.Store(DATA / "store-2-tuned.db"), DATA / "hloc")
    outside = {"features": DATA / "hloc/features.h5", "matches": DATA / "hloc/matches.h5"}
    read["store-2-outside.db"] = values.of_store(
        tp.match_all(PAIR, store=DATA / "store-2-outside.db", **outside)
    )
    shutil.copy(DATA / "model/cameras.json", PHOTOS)
    tp.evaluate(PHOTOS, "sift", max_features=150).save(DATA / "evaluation.json")
    return read


def at_eb02461():
    shutil.copytree(DATA / "photos", PHOTOS)
    return stores(1)


if __name__ == "__main__":
    WORKSHOP.mkdir()
    DATA.mkdir(exist_ok=True)
    read = {"34eb19d": at_34eb19d, "eb02461": at_eb02461}[sys.argv[1]]()
    (DATA / f"{sys.argv[1]}.json").write_text(json.dumps(read) + "\n")
    shutil.rmtree(WORKSHOP)
