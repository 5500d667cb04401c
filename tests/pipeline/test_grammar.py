"""Method, matcher and filter strings, which Python and the command line share."""

from pathlib import Path

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.catalogue.entries import ENTRIES
from tiepoint.evaluation.protocols.under_test import methods_under_test
from tiepoint.pipeline import grammar
from tiepoint.pipeline.method import resolve, resolve_method


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("dog(contrast=0.01, upright)+sift", [tp.Dog(contrast=0.01, upright=True), tp.Sift()]),
        (" dog ( edge = 1e+1, upright=False, ) + sift()", [tp.Dog(edge=10.0), tp.Orientation(), tp.Sift()]),
        ("orb(levels=2)+orb()", [tp.Orb(levels=2), tp.Centroid(), tp.OrbDescriptor()]),
        ("orb(levels=2)+sector", [tp.Orb(levels=2), tp.Sector(), tp.OrbDescriptor()]),
        ("orientation(second=1)+patch(side=8)", [tp.Dog(), tp.Orientation(second=1.0), tp.Patch(side=8)]),
        ("fast+brief(geometry='III')", [tp.Fast(), tp.Centroid(), tp.Brief(geometry="III")]),
        ("rootsift(upright)", [tp.Dog(upright=True), tp.RootSift()]),
        ("surf(signed=no, upright)", [tp.Surf(upright=True), tp.SurfDescriptor(signed=False)]),
        ("hardnet()", [tp.Dog(), tp.Orientation(), tp.LearnedDescriptor(weights="hardnet")]),
        (["dog(upright)", "daisy(radius=12)"], [tp.Dog(upright=True), tp.Daisy(radius=12.0)]),
    ],
)
def test_parts_with_options_become_objects(text, parts):
    assert list(resolve_method(text).parts) == parts


def test_python_takes_what_the_command_line_does(camera):
    typed = tp.extract(camera, "dog(contrast=0.05)+rootsift")
    np.testing.assert_array_equal(
        typed.descriptors, tp.extract(camera, [tp.Dog(contrast=0.05), "rootsift"]).descriptors
    )
    assert 0 < len(typed) < len(tp.extract(camera, "dog+rootsift"))
    assert resolve("matcher", "lightglue(threshold=0.6)") == tp.LightGlue(threshold=0.6)
    assert resolve("filter", "oanet(threshold=0.6)") == tp.OANet(threshold=0.6)


def test_a_matcher_and_filters_may_follow_a_method_under_test():
    (tested,) = methods_under_test("sift(edge=1e+1)+nearest(separation=2)+affine(witnesses=2)")
    assert resolve_method(tested.source).detector == tp.Dog(edge=10.0) and not tested.stored
    assert resolve("matcher", tested.matcher) == tp.Nearest(separation=2.0)
    assert [resolve("filter", part) for part in tested.filters] == [tp.AffineFilter(witnesses=2)]


def test_paths_stay_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "features(2)", "run (1)":
        Path(folder).mkdir()
    Path(weights := "run (1)/a+b.safetensors").touch()
    assert grammar.split(f"dog + {weights}") == ["dog", weights]
    assert methods_under_test("features(2)+affine")[0].source == Path("features(2)")


@pytest.mark.parametrize("role", ENTRIES)
def test_every_default_can_be_typed(role):
    for name, entry in ENTRIES[role].items():
        typed = [f"{key}={value}" for key, value in grammar.defaults(entry).items() if value is not None]
        assert resolve(role, f"{name}({', '.join(typed)})") == entry()
