import kornia.feature
import numpy as np
import pytest
import safetensors.torch
import skimage.color
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import tiepoint as tp
from tiepoint.networks.dense.keynet import convolve
from tiepoint.networks.dense.lift import soft_argmax
from tiepoint.networks.dense.tilde import luv
from tiepoint.networks.layers.hinges import HingeFilters, hinge
from tiepoint.networks.runtime.trained import load_network


def assert_agrees(path, peer, camera):
    network = load_network(path, "detector").network
    for height, width in (96, 120), (61, 83):
        image = torch.tensor(camera[100 : 100 + height, 200 : 200 + width] / 255).float()[None, None]
        with torch.no_grad():
            wanted = peer.eval()(image)
        assert (wanted > 0).float().mean() > 0.1
        assert (network(image).relu() - wanted).abs().max() < 1e-5 * wanted.max()
    assert torch.isclose(network(torch.full((1, 1, 64, 64), 0.3))[0, 0, 32, 32], network.ground(), atol=1e-4)


def test_keynet_agrees_with_kornia_on_random_weights(tmp_path, camera):
    torch.manual_seed(0)
    peer = kornia.feature.KeyNet(pretrained=False)
    for name, tensor in peer.state_dict().items():
        if name.endswith(("running_var", ".1.weight", "last_conv.0.weight")):
            tensor.uniform_(-0.5 if "last" in name else 0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 20 if "conv0.0.weight" in name else 0.1)
    safetensors.torch.save_file(peer.state_dict(), tmp_path / "random.safetensors")
    assert_agrees(tmp_path / "random.safetensors", peer, camera)


def test_the_published_keynet_agrees_with_kornia_and_matches(shared, camera):
    path, peer = shared / "weights/keynet.safetensors", kornia.feature.KeyNet(pretrained=False)
    peer.load_state_dict(safetensors.torch.load_file(path))
    assert_agrees(path, peer, camera)
    image = camera[60:260, 150:350]
    assert tp.match(image, np.rot90(image), method=path, effort="fast")
    assert tp.KeyNet(weights=path).name.startswith("keynet@") and not len(tp.detect(0 * image, path))


@given(st.sampled_from([1, 8]), st.integers(1, 9), st.integers(1, 40))
def test_runs_of_pixels_give_a_plain_convolution(outputs, height, width):
    torch.manual_seed(width)
    maps, taps, bias = torch.randn(2, 3, height, width), torch.randn(outputs, 3, 5, 5), torch.randn(outputs)
    assert torch.allclose(
        convolve(maps, taps, bias), functional.conv2d(maps, taps, bias, padding=2), atol=1e-4
    )


@pytest.mark.parametrize("shape", [(9, 9), (12, 70), (128, 129), (131, 260)])
def test_hinged_filters_are_the_same_by_spectra_as_by_sums(shape):
    torch.manual_seed(0)
    filters, maps = HingeFilters(2, 9).requires_grad_(False), torch.rand(2, 2, *shape)
    filters.bias.normal_(0, 0.01)
    taps, bias = filters.filters()
    maxima = functional.conv2d(maps, taps, bias).view(2, 4, 4, shape[0] - 8, -1).amax(2)
    wanted = maxima[:, 0] + maxima[:, 1] - maxima[:, 2] - maxima[:, 3] - hinge(bias[None])
    assert torch.allclose(filters(maps), wanted, atol=1e-4)
    assert filters(torch.full_like(maps, 0.7)).abs().max() < 1e-4


def test_luv_agrees_with_scikit_image():
    colours = np.random.default_rng(0).random((20, 30, 3)) ** 2
    colours[0, :3] = [[0], [0.5], [1]]
    ours = luv(torch.tensor(colours).float().permute(2, 0, 1)[None])[0].permute(1, 2, 0)
    assert np.allclose(100 * ours.numpy(), skimage.color.rgb2luv(colours), atol=0.1)
    assert ours[0, :3, 1:].abs().max() < 1e-6


def test_the_soft_argmax_finds_a_peak_between_pixels():
    y, x = torch.meshgrid(torch.arange(11.0) - 5, torch.arange(11.0) - 5, indexing="ij")
    assert torch.allclose(
        soft_argmax(-((x - 1.3) ** 2 + (y + 2.25) ** 2) / 10), torch.tensor([1.3, -2.25]), atol=0.01
    )
