"""The matching options that the commands share."""

import numpy as np
import pytest
from PIL import Image
from scenes import texture

import tiepoint as tp

COMMANDS = {
    "match": "match a.png b.png",
    "align_all": "align a.png b.png",
    "rectify": "rectify a.png --template b.png",
    "stitch": "stitch a.png b.png",
    "match_all": "match-all a.png b.png --store s.db",
    "reconstruct": "reconstruct a.png b.png -o model",
}


@pytest.fixture(autouse=True)
def images(folder):
    scene = (255 * texture((220, 230))).astype(np.uint8)
    Image.fromarray(scene[:200, :200]).save("a.png")
    Image.fromarray(scene[9:209, 14:214]).save("b.png")
    Image.fromarray(np.zeros((200, 200), np.uint8)).save("black.png")


@pytest.mark.parametrize("call", COMMANDS)
def test_each_option_reaches_the_library(run, monkeypatch, call):
    def spy(*_, **options):
        given.update(options)
        raise tp.TiepointError("seen")

    monkeypatch.setattr(tp, call, spy, raising=False)
    given, flags = (
        {},
        "-m orb -n 99 --matcher lightglue --filter affine --effort max --seed 5 --mask black.png",
    )
    assert "seen" in run(f"{COMMANDS[call]} {flags}", 2)
    wanted = {"method": "orb", "max_features": 99, "matcher": "lightglue", "filters": ["affine"]}
    assert (wanted | {"effort": "max", "seed": 5}).items() <= given.items()
    assert given["masks"] in ("black.png", ["black.png"] * 2)


@pytest.mark.parametrize("call", ["match", "align_all", "rectify", "stitch"])
def test_a_mask_is_for_all_images_or_for_each(run, call):
    run(f"{COMMANDS[call]} --mask none --mask a.png")
    run(f"{COMMANDS[call]} --mask none --mask black.png", 1)
    run(f"{COMMANDS[call]} --mask black.png", 1)
    assert "not 3 times" in run(COMMANDS[call] + " --mask a.png" * 3, 2)
    assert "input" in run(f"{COMMANDS[call]} --mask black.png -o black.png --overwrite", 2)
