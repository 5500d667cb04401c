"""From what a caller writes to a chain of methods, and the names that tell features apart."""

from dataclasses import fields, replace

import pytest

import tiepoint as tp
from tiepoint.pipeline.method import Detection, resolve_detection, resolve_method
from tiepoint.roles import ROLES
from tiepoint.tasks.collection.settings.options import RunOptions

ALL = tp.methods()
PLAIN = {
    role.name: [name for name, entry in getattr(ALL, role.name).items() if not entry.extra]
    for role in fields(ALL)
}


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("harris", "harris+tienet"),
        ("brief", "dog+brief"),
        ("contour-sift", "mser+contour-sift"),
        ("orb", "orb+orb"),
        (["orb"], "orb+orb"),
        (tp.Orb(levels=4), "orb+orb"),
        (tp.Akaze(upright=True), "akaze+akaze"),
        (tp.Mldb(), "akaze+akaze"),
        (tp.SurfDescriptor(signed=False), "surf+surf@unsigned"),
        ("brisk+affine-shape", "brisk+affine-shape+brisk"),
        ("orb+orientation+orb", "orb+orientation+orb"),
        ("harris+orientation+orb", "harris+orb"),
        ("hessian-affine+affine-shape+sift", "hessian-affine+sift"),
    ],
)
def test_what_is_left_out_is_filled_in(method, name):
    assert resolve_method(method).name == name


def test_a_refiner_replaces_the_detector_s_own():
    shape = tp.AffineShape(rounds=2)
    assert resolve_method(["harris-affine", shape, "sift"]).refiners == (shape, tp.Orientation())
    assert resolve_method("orb+sector+orb").refiners == (tp.Sector(),)


@pytest.mark.parametrize("method", [*PLAIN["detectors"], *PLAIN["descriptors"], "orb+orientation+orb"])
def test_a_collection_runs_the_same_steps_and_knows_them_again_by_name(method):
    chain, recipe = resolve_method(method), RunOptions.checked(method, 100, 0, "cpu")
    assert (recipe.method.detector, recipe.method.refiners) == (chain.detector, chain.refiners)
    assert RunOptions.checked(chain.name, 100, 0, "cpu").key == recipe.key


@pytest.mark.parametrize("role", ROLES)
def test_every_options_class_is_exported_and_has_the_base_of_its_role(role):
    for entry in getattr(ALL, f"{role}s").values():
        assert entry.class_name in tp.__all__ and issubclass(entry.kind, ROLES[role])


def test_detecting_loads_no_descriptor(monkeypatch):
    monkeypatch.setattr(tp.Tienet, "__post_init__", lambda _: pytest.fail("tienet was loaded"))
    assert resolve_detection("harris") == Detection(tp.Harris(), (tp.Orientation(),))
    assert resolve_detection("contour-sift").detector == tp.Mser()
    assert not resolve_detection("harris+ucn").refiners


@pytest.mark.parametrize("name", PLAIN["descriptors"])
def test_every_option_of_a_descriptor_changes_its_name(name):
    words = {"bins": "quadratic", "normalise": "petals", "transform": "gradient", "pooling": "s1"}
    words |= {"geometry": "I", "bits": 512, "signed": False}
    plain = ALL.descriptors[name]()
    names = [plain.name]
    for field in fields(plain):
        # Contour SIFT's two say where the shapes come from, not what their rows mean.
        if field.name not in ("weights", "detector", "negative"):
            value = words[field.name] if field.name in words else 2 * getattr(plain, field.name)
            names.append(replace(plain, **{field.name: value}).name)
    assert names[0] == name and len(set(names)) == len(names)
