"""Links that stored features leave in doubt need the verdict of the images."""

import numpy as np
import PIL.Image
import pytest
from specimens import INSTRUMENTS, specimen


@pytest.mark.parametrize("kind", INSTRUMENTS)
def test_the_instrument_links_no_strangers(kind, rerun, tmp_path):
    for seed in range(3):
        for view, corner in enumerate([(20, 40), (43, 21)]):
            PIL.Image.fromarray(specimen(kind, seed, *corner)).save(tmp_path / f"{seed}{view}.png")
    store, _ = rerun(tmp_path, tmp_path / "p.db")
    assert store.groups and set(store.groups) <= {(0, 1), (2, 3), (4, 5)}
    for pair in store.pairs():
        a, b = (store.keypoints(i).xy[rows] for i, rows in zip((pair.a, pair.b), pair.matches.T, strict=True))
        assert np.median(a - b, axis=0) == pytest.approx((23, -19), abs=0.2)
    assert not rerun(tmp_path, tmp_path / "p.db")[1]["confirming"]


def test_strong_links_that_move_are_not_read_again(album, rerun, tmp_path):
    store, done = rerun(album.folder / "a", tmp_path / "p.db")
    assert len(store.groups) == 1 and not done["confirming"]
