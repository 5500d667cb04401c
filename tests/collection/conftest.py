"""A small collection whose truth is known: two flat scenes, a stranger, a blank frame and a broken file."""

import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import skimage.data
from scenes import about_centre, photograph, texture, turn

import tiepoint as tp


@pytest.fixture(scope="session")
def album(tmp_path_factory):
    """`folder`, the `store` of a clean run, and the `truth`: each view's matrix from its scene."""
    root = tmp_path_factory.mktemp("album")
    folder, truth = root / "Öl 图", {}
    scenes = {
        ("a/1.png", "a/2.png", "a/10.png", "a/my photo.png"): skimage.data.astronaut()[:300, 60:380, 1],
        ("=b1.png", "b2.png", "é.JPG"): skimage.data.camera()[60:340, 100:420],
    }
    for names, scene in scenes.items():
        for place, name in enumerate(names):
            truth[name] = about_centre(scene, turn(50 * place) @ np.diag([1 + place / 10, 1 + place / 20]))
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            pixels = photograph(scene, truth[name], 2).clip(0, 255).astype(np.uint8)
            PIL.Image.fromarray(pixels).save(folder / name, quality=95)
    PIL.Image.fromarray(np.uint8(255 * texture((96, 128)))).save(folder / "stranger.png")
    PIL.Image.new("L", (64, 64)).save(folder / "blank.png")
    (folder / "broken.jpg").write_bytes((folder / "é.JPG").read_bytes()[:3000])
    (folder / "._b2.png").write_bytes(b"a Mac's resource fork")
    (folder / "notes.txt").write_text("no image")
    options = {"max_features": 500, "effort": "fast"}
    store = tp.match_all(folder, store=root / "clean.db", **options)
    return SimpleNamespace(folder=folder, store=store, truth=truth, options=options)


@pytest.fixture
def copy(album, tmp_path):
    """A folder and a store that a test may change."""
    return shutil.copytree(album.folder, tmp_path / "photos"), shutil.copy(
        album.store.path, tmp_path / "p.db"
    )


@pytest.fixture
def rerun(album):
    """Runs `match_all`, and gives the store and how many items each stage worked on."""

    def rerun(photos, store, **options):
        done = Counter()

        def count(stage, finished, total):
            done[stage] += total * (finished == total)

        return tp.match_all(photos, store=store, progress=count, **album.options | options), done

    return rerun


@pytest.fixture(scope="session")
def contents():
    """All that a store shows, in a form that compares exactly."""

    def contents(store):
        points = [(store.keypoints(i), store.track_numbers(i)) for i in range(len(store.photos))]
        return (
            [photo.name for photo in store.photos],
            store.groups,
            store.unreadable,
            [(found.xy.tobytes(), found.frames.tobytes(), numbers.tobytes()) for found, numbers in points],
            [(pair.a, pair.b, pair.matches.tobytes(), pair.matrix.tobytes()) for pair in store.pairs()],
        )

    return contents
