import pytest


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def all_is_large(monkeypatch):
    """The scene counts as huge, is written in several strips, and its tiles wait on disk."""
    monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 40_000)
    monkeypatch.setattr("tiepoint.formats.image.pixels._STRIP_BYTES", 1)
    monkeypatch.setattr("tiepoint.formats.image.tiff.writing._TILE", 64)
    monkeypatch.setattr("tiepoint.tasks.stitching.tiles._HELD_BYTES", 0)
