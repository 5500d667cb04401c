import shutil
from pathlib import Path

import kornia.feature
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import tiepoint as tp
from tiepoint.formats.weights.files import SHIPPED, Weights, read_weights, write_weights
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.imaging.sampler import sample
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime import trained
from tiepoint.pipeline.method import resolve, resolve_method


@pytest.fixture
def altered(tmp_path):
    """Writes shipped weights with some tensors (None drops one) and some of the record replaced."""

    def altered(name, tensors=(), to="mine.safetensors", **record):
        weights = read_weights(SHIPPED / f"{name}.safetensors")
        kept = {key: value for key, value in (weights.tensors | dict(tensors)).items() if value is not None}
        write_weights(Weights(kept, weights.record | record), tmp_path / to)
        return tmp_path / to

    return altered


@given(st.integers(0, 99), st.sampled_from([(3, 5), (4, 2, 3, 3), (1, 7)]))
def test_rounding_errs_by_half_a_step_of_each_row(seed, shape):
    values = (np.random.default_rng(seed).normal(size=shape).T * 100.0 ** np.arange(shape[0])).T.astype("f4")
    restored = Weights.rounded({"w": values, "b": values.ravel(), "zero": 0 * values}, {}).floats()
    errors, largest = (np.abs(x).reshape(shape[0], -1).max(1) for x in (restored["w"] - values, values))
    assert (errors <= largest / 253).all()
    assert np.array_equal(restored["b"], values.ravel()) and not restored["zero"].any()


def test_a_file_stands_wherever_a_name_does(tmp_path, camera):
    folder = tmp_path / "c++ models"
    folder.mkdir()
    shape, descriptor, scorer = (
        shutil.copy(SHIPPED / f"{name}.safetensors", folder) for name in ("affnet", "tienet", "gloss-snet")
    )
    by_name = tp.extract(camera, "dog+affnet+tienet", max_features=30)
    for method in (
        f"dog+{shape}+{descriptor}",
        f"dog + {shape}",
        ["dog", folder / "affnet.safetensors", descriptor],
    ):
        by_file = tp.extract(camera, method, max_features=30)
        assert np.array_equal(by_file.descriptors, by_name.descriptors) and by_file.descriptor == "tienet"
    assert (
        resolve_method(folder / "tienet.safetensors").name == resolve_method(descriptor).name == "dog+tienet"
    )
    assert resolve("matcher", scorer).name == resolve("matcher", Path(scorer)).name == "gloss-snet"
    with pytest.raises(tp.TiepointError, match="holds a matcher, not a descriptor"):
        tp.extract(camera, scorer)
    with pytest.raises(tp.TiepointError, match="is an affine shape network, not a descriptor"):
        tp.Tienet(weights=shape)


def test_features_of_different_weights_are_refused_even_from_one_path(altered, camera):
    found = [tp.extract(camera, max_features=20)]
    for gain in 1, 2:
        path = altered(
            "tienet", {"norms.3.running_var": np.linspace(1, 1 + gain, 128, dtype="f4")}, ratio=0.7
        )
        found.append(tp.extract(camera, path, max_features=20))
    assert len({features.descriptor for features in found}) == 3
    assert found[1].descriptor.startswith("tienet@") and found[1].ratio == 0.7
    with pytest.raises(tp.TiepointError, match="cannot be matched"):
        tp.match_descriptors(found[1], found[2])


def test_other_weights_in_the_package_do_not_inherit_the_plain_name(altered, camera, monkeypatch):
    saved = tp.extract(camera, max_features=20)
    path = altered("tienet", {"norms.3.running_var": np.ones(128, "f4")}, to="tienet.safetensors")
    monkeypatch.setattr(trained, "SHIPPED", path.parent)
    with pytest.raises(tp.TiepointError, match="cannot be matched"):
        tp.match_descriptors(saved, tp.extract(camera, max_features=20))


def test_a_chain_may_start_with_a_refiner_and_names_in_the_wrong_role_are_explained():
    assert resolve_method("affnet").name == "dog+affnet+tienet"
    assert resolve_method("affnet+orinet+hardnet").name == "dog+affnet+orinet+hardnet"
    for method in "matchnet", "dog+matchnet":
        with pytest.raises(tp.TiepointError, match="'matchnet': it is a matcher"):
            resolve_method(method)
    with pytest.raises(tp.TiepointError, match="'hardnet': it is a descriptor"):
        resolve("matcher", "hardnet")


@pytest.mark.parametrize(
    ("name", "tensors", "record", "message"),
    [
        ("tienet", {"convs.1.weight": np.ones((48, 5, 3, 3), "i1")}, {}, "layer 1 .* do not fit"),
        (
            "tienet",
            {"convs.1.weight": np.ones((40, 24, 3, 3), "i1"), "convs.1.weight.step": np.ones(40, "f4")},
            {},
            "layer 1 has 40 outputs, not 48",
        ),
        ("tienet", {"norms.0.running_var": None}, {}, "norms.0.running_var.* is missing"),
        ("tienet", {"norms.0.bias": np.ones(3, "f4")}, {}, "do not fit"),
        ("tienet", {"norms.0.bias": np.full(24, np.nan, "f4")}, {}, "NaN"),
        ("tienet", {"norms.0.running_var": np.full(24, -1, "f4")}, {}, "layer 0 .* not finite"),
        ("tienet", {}, {"layout": {"side": 64}}, "1 × 1"),
        ("tienet", {}, {"layout": {"side": 10**6}}, "side"),
        ("tienet", {}, {"layout": {"side": 24, "radii": [6, 12]}}, "takes 1 channels, not 2"),
        ("tienet", {}, {"role": "shape"}, "128 outputs"),
        ("tienet", {}, {"role": "scorer"}, "pairs"),
        ("tienet", {}, {"role": "oracle"}, "unknown role"),
        ("tfeat", {"descr.0.bias": np.ones(64, "f4")}, {}, r"descr.0.bias has shape \(64,\), not \(128,\)"),
        ("tfeat", {"features.1.bias": None}, {}, "features.1.bias is missing"),
        ("tfeat", {}, {"layout": {"side": 40}}, "do not fit"),
        ("tfeat", {}, {"network": {"architecture": "os.system"}}, "unknown architecture"),
    ],
)
def test_weights_of_the_wrong_shape_are_refused_in_one_line(altered, name, tensors, record, message):
    with pytest.raises(tp.TiepointError, match=message) as caught:
        resolve_method(altered(name, tensors, **record))
    assert "mine.safetensors" in str(caught.value) and "\n" not in str(caught.value)


def test_files_that_are_not_our_weights_are_refused(tmp_path):
    path, ones = tmp_path / "x.safetensors", {"w": np.ones(3, "f4")}
    for contents, message in [
        (None, "no such file"),
        (b"", "empty"),
        (b"\x80\x04 a pickle", "damaged"),
        (safetensors.numpy.save(ones), "neither tiepoint's own nor a published"),
        (safetensors.numpy.save(ones, {"tiepoint": '{"version": 2}'}), "upgrade tiepoint"),
    ]:
        if contents is not None:
            path.write_bytes(contents)
        with pytest.raises(tp.TiepointError, match=message):
            resolve_method(path)
    with pytest.raises(tp.TiepointError, match=r"'AffNet\.pth' is a pickle.*safetensors"):
        resolve_method("dog+AffNet.pth+hardnet")
    with pytest.raises(tp.TiepointError, match="did you mean 'hardnet'"):
        tp.LearnedDescriptor(weights="hardnt")


@pytest.fixture
def published(shared, camera):
    """Our method and kornia's module on one checkpoint, some keypoints, and their patches."""

    def published(name, role, peer):
        path = shared / "weights" / f"{name}.safetensors"
        peer.load_state_dict(safetensors.torch.load_file(path), strict=False)
        method, space = resolve(role, path), PreparedImage(tp.Image(camera))
        keypoints = tp.detect(camera, tp.Dog(upright=True), max_features=60)
        patches = sample(space.pyramid, keypoints, method.model.layout.grids).reshape(-1, 1, 32, 32)
        return method, space, keypoints, torch.tensor(patches), peer.eval().requires_grad_(False)

    return published


@pytest.mark.parametrize("name", ["tfeat-liberty", "tfeat-notredame", "tfeat-yosemite"])
def test_published_tfeat_agrees_with_kornia(published, name):
    method, space, keypoints, patches, peer = published(
        name, "descriptor", kornia.feature.TFeat(pretrained=False)
    )
    assert np.allclose(method.describe(space, keypoints), peer(patches), atol=1e-4)
    assert method.name.startswith("tfeat@")


def test_published_orinet_agrees_with_kornia(published):
    method, space, keypoints, patches, peer = published(
        "orinet", "refiner", kornia.feature.OriNet(pretrained=False)
    )
    frames = torch.tensor(np.dstack([keypoints.frames, keypoints.xy]))[None]
    turned = kornia.feature.rotate_laf(frames, peer(patches).rad2deg()[None, :, None])
    assert np.allclose(method.refine(space, keypoints).frames, turned[0, :, :, :2], atol=2e-3)


def test_published_affnet_agrees_with_kornia(published, camera):
    estimator = kornia.feature.LAFAffNetShapeEstimator(pretrained=False, preserve_orientation=False)
    method, space, keypoints, patches, peer = published("affnet", "refiner", estimator)
    # kornia cuts its own patches; both networks must see the same.
    peer.features.register_forward_pre_hook(lambda *_: peer._normalize_input(patches))
    frames = torch.tensor(np.dstack([keypoints.frames, keypoints.xy]))[None]
    shaped = peer(frames, torch.tensor(camera / 255, dtype=torch.float32)[None, None])
    assert np.allclose(method.refine(space, keypoints).frames, shaped[0, :, :, :2], atol=2e-3)


def test_a_turn_and_a_zoom_shift_a_log_polar_patch():
    points = np.concatenate([grid.points for grid in PatchLayout(16, (30,), inner=2).grids]) @ [1, 1j]
    points, growth = points.reshape(16, 16), 15 ** (1 / 15)
    assert np.allclose(points[:-1] * growth * np.exp(2j * np.pi / 16), np.roll(points[1:], -1, 1), rtol=1e-5)
    assert np.allclose(np.abs(points[[0, -1], 0]), [2, 30])
