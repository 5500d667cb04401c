"""A method's own options on the command line."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import tiepoint as tp


@pytest.fixture
def files(camera):
    """Two crops in the layout of an Oxford scene."""
    Path("scene").mkdir()
    PIL.Image.fromarray(camera[60:260, 140:360]).save("scene/img1.png")
    PIL.Image.fromarray(camera[80:280, 170:390]).save("scene/img2.png")
    np.savetxt("scene/H1to2p", [[1, 0, -30], [0, 1, -20], [0, 0, 1]])


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("dog(contast=0.1)", "unknown dog option 'contast' (did you mean 'contrast'?)"),
        ("dgo(edge=3)", "did you mean 'dog'"),
        ("dog(edge=sharp)", "dog's edge must be a number, not 'sharp'"),
        ("dog(edge=2*3)", "must be a number"),
        ("dog(edge=0)", "edge must be a number above 1"),
        ("dog(edge)", "needs a value"),
        ("dog(edge=3, edge=4)", "twice"),
        ("dog(upright=maybe)", "true or false"),
        ("orb(levels=2.5)", "a whole number"),
        ("dog+centroid(size=1)+sift", "centroid has no options"),
        ("dog(edge=3", "unknown method"),
    ],
)
def test_a_slip_is_named(run, files, method, cause):
    assert cause in run(f"features scene/img1.png -m '{method}'", status=2)


def test_features_and_match_take_them(run, files):
    run("features scene/img1.png -m 'sift(upright, contrast=0.05)' -o a.npz")
    expected = tp.extract("scene/img1.png", [tp.Dog(upright=True, contrast=0.05), "sift"])
    np.testing.assert_array_equal(tp.load("a.npz").descriptors, expected.descriptors)
    line = "match scene/img1.png scene/img2.png -m 'dog(upright)' --matcher 'nearest(separation=2)' -o m.npz"
    run(f"{line} --filter 'affine(witnesses=2)'")
    assert not tp.load("m.npz").keypoints_b.angles.any()
    assert "witnesses must be" in run(f"{line} --filter 'affine(witnesses=-1)'", status=2)


def test_evaluate_labels_its_rows_as_typed(run, files):
    run("evaluate scene -m sift -m 'sift(contrast=0.1)' -o table.csv")
    plain, tuned = (row.split(",") for row in Path("table.csv").read_text().splitlines()[1:])
    assert (plain[0], tuned[0]) == ("sift", "sift(contrast=0.1)") and float(tuned[2]) < float(plain[2])


def test_a_store_is_searched_with_the_options_that_made_it(run, files):
    run("match-all scene --store s.db -n 300 -m 'dog(upright)' --no-refine")
    assert run("search scene/img1.png --store s.db -m 'dog(upright)'").startswith("img1.png")
    assert run("search scene/img1.png --store s.db").startswith("img1.png")
    assert "other options" in run("search scene/img1.png --store s.db -m 'dog(edge=3)'", status=2)


def test_methods_shows_the_options_of_one(run):
    page = run("methods sift")
    assert "Detector dog" in page and "Descriptor sift" in page
    assert "upright=false" in page and "cameras that never roll" in " ".join(page.split())
    assert run("methods fast --json")["detectors"]["fast"]["options"] == {"threshold": 10, "upright": False}
    assert "did you mean 'orb'" in run("methods obr", status=2)
