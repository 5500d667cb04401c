import pytest
import rooms

import tiepoint as tp

NAMES = ["a.jpg", "b.png", "c.jpg", "Öl图/é.JPG", "Öl图/f.jpg"]
ORIENTATIONS = [1, 6, 3, 8, 1]


@pytest.fixture(scope="session")
def room(tmp_path_factory):
    """A folder of photographs in several EXIF orientations, and each one's true pose by name."""
    folder, truth = tmp_path_factory.mktemp("room"), dict(zip(NAMES, rooms.poses(len(NAMES)), strict=True))
    for (name, pose), orientation in zip(truth.items(), ORIENTATIONS, strict=True):
        rooms.save_turned(rooms.render(*pose), folder / name, orientation)
    return folder, truth


@pytest.fixture(scope="session")
def matched(room, tmp_path_factory):
    return tp.match_all(room[0], store=tmp_path_factory.mktemp("store") / "project.db", max_features=500)
