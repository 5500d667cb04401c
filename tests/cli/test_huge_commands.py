"""Huge TIFFs on the command line, with the limit lowered."""

import numpy as np
import pytest
import tifffile
from scenes import texture


@pytest.fixture(autouse=True)
def files(folder, monkeypatch):
    """a.tif and its crop b.tif. Neither can be read whole."""
    pixels = np.zeros((420, 420, 3), np.uint8)
    pixels[..., 1] = 1 + 254 * texture((420, 420))
    pixels[:, :100] = 7
    for name, part in (("a.tif", pixels[:400, :400]), ("b.tif", pixels[20:, 10:])):
        tifffile.imwrite(name, part, tile=(64, 64))
    monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 100_000)
    monkeypatch.setattr("tiepoint.pipeline.coarse_to_fine._GRID", 2)
    monkeypatch.setattr(
        "tiepoint.formats.image.source.ImageSource.image", lambda *_: pytest.fail("read whole")
    )


def test_features_are_read_in_windows(run):
    assert "in 400 x 400 pixels" in run("features a.tif -n 500 --band 1 --nodata 7 -o a.csv -o a.png")
    assert np.genfromtxt("a.csv", delimiter=",", names=True)["x"].min() > 100
    assert "0 features" in run("features a.tif -n 500 --band 0 --nodata 7", status=1)
    assert "no band 3" in run("features a.tif -n 500 --band 3", status=2)


@pytest.mark.parametrize("first", ["a.tif", "a.npz"])
def test_pairs_are_read_in_windows(run, first):
    run("features a.tif -n 500 -o a.npz")
    found = run(
        f"match {first} b.tif -n 500 --band 1 --nodata 7 --model translation --json -o m.png -o m.html"
    )
    np.testing.assert_allclose(found["matrix"], [[1, 0, -10], [0, 1, -20], [0, 0, 1]], atol=0.05)
