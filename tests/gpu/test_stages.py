"""Each stage against its twin on the CPU, on input that the others could not give it cheaply."""

import numpy as np
import pytest
import torch

import tiepoint as tp
from tiepoint.descriptors.learned import LENGTH, LearnedDescriptor
from tiepoint.detectors.selection import allowed, ranking
from tiepoint.formats.weights.files import Weights, write_weights
from tiepoint.gpu.kernel import upload
from tiepoint.gpu.stages import network, scale_space
from tiepoint.gpu.stages.extrema import Candidates
from tiepoint.gpu.stages.intensity import intensity
from tiepoint.gpu.stages.orientation import orient
from tiepoint.gpu.stages.sampler import Pyramids
from tiepoint.gpu.stages.selection import select
from tiepoint.gpu.stages.sift import Histograms
from tiepoint.imaging import intensity as cpu_intensity
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.imaging.pyramid import ALIGNMENT
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.architectures import build, state
from tiepoint.pipeline.method import resolve_method


def _images():
    random = np.random.default_rng(0)
    holes = random.normal(-1e4, 300, (31, 47, 1)).astype(np.float32)
    holes[3:9, 5:20], holes[20, 7], holes[25, 30] = np.nan, np.inf, 1e9
    yield pytest.param(holes, id="holes and a hot pixel")
    for channels in 1, 2, 3, 4:
        yield pytest.param(random.integers(0, 9, (29, 41, channels), np.uint8), id=f"{channels} channels")
    yield pytest.param(random.integers(5, 99, (1, 9, 1), np.uint8), id="one row")
    yield pytest.param(np.full((5, 5, 1), 7, np.uint8), id="flat")
    yield pytest.param(np.full((5, 5, 1), np.nan, np.float32), id="no data")


@pytest.mark.parametrize("pixels", list(_images()))
def test_intensity(device, pixels):
    grey, valid = intensity(upload([pixels[::-1], pixels], pixels.dtype, device))
    expected, known = cpu_intensity.intensity(tp.Image(pixels, alpha=pixels.shape[2] in (2, 4)))
    np.testing.assert_allclose(grey[1].cpu(), expected, atol=1e-6)
    assert np.all((True if valid is None else valid[1].cpu().numpy()) == (True if known is None else known))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (7, 131)])
def test_pyramid_of_an_image_smaller_than_its_blur(device, shape):
    space = PreparedImage(tp.Image(np.random.default_rng(1).random(shape)))
    plan = scale_space.DeviceScaleSpace(space.size, device)
    words = torch.zeros((1, plan.length), dtype=torch.int32, device=device)
    assert len(list(plan.sweep(upload([space.grey], np.float32, device), words))) == 1
    for _, _, right, bottom, stride, offset in space.pyramid.table.astype(int):
        at = 2 * (offset * ALIGNMENT + np.arange(bottom + 1)[:, None] * stride + np.arange(right + 1))
        halves = np.r_[at, at[:-1] + 1]
        ours, theirs = (side.view(np.int16)[halves] for side in (words[0].cpu().numpy(), space.pyramid.words))
        assert abs(ours - theirs).max() <= 1


@pytest.mark.parametrize(("spread", "count"), [(0, 150), (0, 10**9), (0.5, 150), (1, 20)])
def test_selection_ranks_as_the_cpu_does_whatever_order_candidates_come_in(device, spread, count):
    random, size, total = np.random.default_rng(2), (90, 60), 400
    scores = random.choice(
        np.r_[0, 1e3, np.exp(random.normal(-4, 0.3, 60))], total
    )  # many ties, some rejects
    blobs = np.c_[random.random((total, 2)) * size - 0.5, random.uniform(1, 3, total), scores].astype(
        np.float32
    )
    mask, valid = random.random((2, *size[::-1])) < np.reshape([0.9, 0.98], (2, 1, 1))
    orders = np.array([random.permutation(total) for _ in range(2)])
    found = Candidates(
        upload(blobs[orders], np.float32, device),
        upload(orders * 10**7, np.int64, device),
        upload([total] * 2, np.int32, device),
    )
    best, counts = select(found, size, count, spread, *(upload([m, m], bool, device) for m in (mask, valid)))

    keypoints = tp.Keypoints.from_points(blobs[:, :2], scales=blobs[:, 2], scores=blobs[:, 3])
    kept = allowed(keypoints, mask, valid) & (scores > 0)
    expected = blobs[kept][ranking(keypoints[kept], size, count, spread)[:count]]
    for rows, length in zip(best.cpu(), counts.tolist(), strict=True):
        np.testing.assert_array_equal(rows[:length], expected)


@pytest.fixture
def scene(device, camera):
    """A CPU scale space, the same on the device, and keypoints of every scale, some over the edge."""
    space, random = PreparedImage(tp.Image(camera[100:300, 150:400])), np.random.default_rng(3)
    count = 700 if device.type == "cuda" else 7
    xy, angles = random.random((count, 2)) * space.size, random.uniform(0, 7, count)
    keypoints = tp.Keypoints.from_points(xy, scales=np.geomspace(0.8, 30, count), angles=angles)
    words, table = (
        upload([space.pyramid.words], np.int32, device),
        upload(space.pyramid.table, np.float32, device),
    )
    return space, Pyramids(words, table), keypoints


def _described(describer, scene):
    _, pyramids, keypoints = scene
    rows = np.c_[keypoints.xy, keypoints.frames.reshape(-1, 4), keypoints.scores]
    device = pyramids.words.device
    result = describer(pyramids, upload([rows], np.float32, device), upload([len(rows)], np.int32, device))
    return result[0].cpu().numpy().astype(int)


def test_orientation(device, scene):
    space, pyramids, keypoints = scene
    refiner, blobs = tp.Orientation(second=0.3), np.c_[keypoints.xy, keypoints.scales, keypoints.scores]
    expected = refiner.refine(space, tp.Keypoints.from_points(keypoints.xy, scales=keypoints.scales))
    assert len(expected) > len(keypoints)
    given = upload([blobs], np.float32, device), upload([len(blobs)], np.int32, device)
    rows, counts = orient(pyramids, *given, refiner, 2 * len(blobs))
    rows = rows[0, : counts.item()].cpu().numpy()
    np.testing.assert_array_equal(rows[:, :2], expected.xy)
    assert (abs(rows[:, 2:6] - expected.frames.reshape(-1, 4)).max(1) < 0.01 * expected.scales).all()


@pytest.mark.parametrize("descriptor", [tp.Sift(), tp.RootSift()])
def test_sift(device, scene, descriptor):
    expected = descriptor.describe(scene[0], scene[2])
    assert abs(_described(Histograms(descriptor, device), scene) - expected).max() <= 1


@pytest.mark.parametrize(
    ("layout", "layers", "outputs"),
    [
        ({"side": 10, "radii": [4, 9, 20]}, [[24, 4, 2, 1], [40, 3, 2, 0], [136, 2, 1, 0]], 36),
        ({"side": 12, "radii": [20], "inner": 1.5}, [[8, 3, 1, 1], [16, 3, 2, 1]], 128),
    ],
)
def test_networks_of_any_shape_in_several_turns(
    device, scene, tmp_path, monkeypatch, layout, layers, outputs
):
    torch.manual_seed(0)
    design = {"architecture": "stack", "layers": layers, "outputs": outputs}
    model = build(design, PatchLayout(**layout))
    for _ in range(30):  # fills the normalisations' statistics
        model(torch.randn(16, *PatchLayout(**layout).shape))
    record = {"recipe": "random", "role": "descriptor", "network": design, "layout": layout, "ratio": 0.9}
    floats = {name: tensor.numpy() for name, tensor in state(model).items()}
    write_weights(Weights.rounded(floats, record), tmp_path / "random.safetensors")
    descriptor = LearnedDescriptor(weights=tmp_path / "random.safetensors")
    monkeypatch.setattr(network, "ACTIVATION_BYTES", 500 * len(scene[2]))

    expected = descriptor.describe(scene[0], scene[2])
    assert np.linalg.norm(expected[1:].astype(int) - expected[:-1], axis=1).min() > 20
    errors = np.linalg.norm(_described(network.Network(descriptor, device), scene) - expected, axis=1)
    assert np.median(errors) <= 1
    assert errors.max() < 18


@pytest.mark.parametrize("name", ["tienet", "tienet-large", "hardnet", "logpolardesc"])
def test_the_shipped_networks(card, scene, name):
    """The sums are exact, so a descriptor differs only if a sample or an activation rounds the other way."""
    descriptor = resolve_method(name).descriptor
    ours, theirs = (
        _described(network.Network(descriptor, card), scene),
        descriptor.describe(scene[0], scene[2]),
    )
    errors = np.linalg.norm(ours - theirs, axis=1)
    assert np.mean(errors == 0) > 0.5
    assert np.quantile(errors, 0.99) < 0.15 * LENGTH
