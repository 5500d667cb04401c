"""Key.Net, TILDE and LIFT, beyond what the suite over the catalogue asks of every detector."""

import shutil

import numpy as np
import pytest
import skimage.data
from scenes import blob
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.evaluation.metrics.planar import homography_error
from tiepoint.evaluation.metrics.truth import Plane
from tiepoint.formats.weights.files import SHIPPED
from tiepoint.networks.runtime.tiling import dense_maps
from tiepoint.networks.runtime.trained import load_network
from tiepoint.pipeline.method import resolve_method

every_detector = pytest.mark.parametrize("name", ["keynet", "tilde", "lift"])


def spot(sigma):
    return blob((101, 123), 60.3, 49.6, sigma)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("sigma", [2.0, 3.3, 6.0])
def test_lift_finds_a_blob_at_its_own_scale(sigma, sign):
    found = tp.detect(sign * spot(sigma), "lift", max_features=1)
    assert np.linalg.norm(found.xy - (60.3, 49.6)) < 0.25 * sigma
    assert 0.75 < found.scales[0] / sigma < 1.33


@pytest.mark.parametrize("name", ["keynet", "tilde"])
def test_a_small_blob_is_found(name):
    assert np.linalg.norm(tp.detect(spot(2), name, max_features=1).xy - (60.3, 49.6)) < 1


@every_detector
def test_none_or_one_keypoint_is_no_match_and_no_fault(name):
    flat = np.full((61, 83), 7, np.uint8)
    none, one = tp.extract(flat, name), tp.extract(spot(2), name, max_features=1)
    assert (len(none), len(one)) == (0, 1) and none.descriptors.shape[1] == one.descriptors.shape[1]
    assert not any(tp.match(a, b, method=name) for a, b in [(none, one), (one, one), (flat, flat)])


@every_detector
@pytest.mark.parametrize("shape", [(8, 200), (9, 9), (10, 11), (11, 90), (17, 17), (23, 131), (131, 18)])
def test_odd_sizes(name, shape):
    found = tp.extract(np.random.default_rng(0).random(shape), name, max_features=3)
    assert ((found.keypoints.xy > 0) & (found.keypoints.xy < np.subtract(shape[::-1], 1))).all()
    assert np.isfinite(found.descriptors).all()


@every_detector
def test_tiles_find_what_the_whole_image_does(name, camera):
    """Key.Net resamples each tile on a grid of its own, so only the others are exact."""
    network, grey = load_network(name).network, camera[100:260, 150:390] / np.float32(255)
    image = np.stack([grey] * 3) if name == "tilde" else grey
    whole, tiled = (dense_maps(network, image, reach=network.reach, tile=tile)[0] for tile in (640, 80))
    assert np.abs(whole - tiled).mean() < (0.1 if name == "keynet" else 1e-4) * whole.std()


def test_tilde_takes_grey_as_colour_without_hue_and_mostly_agrees_with_itself_in_colour():
    colour = skimage.data.astronaut()[:200, 120:340]
    grey = (colour @ [0.299, 0.587, 0.114]).round().astype(np.uint8)
    plain, deep, thrice, coloured = (
        tp.detect(image, tp.Tilde(upright=True), max_features=80).xy
        for image in (grey, grey * np.uint16(257), np.dstack([grey] * 3), colour)
    )
    assert np.allclose(plain, deep, atol=0.01) and np.allclose(plain, thrice, atol=0.01)
    assert np.mean(KDTree(plain).query(coloured)[0] < 1.5) > 0.6 and not np.allclose(
        plain, coloured, atol=0.01
    )


def test_lift_brings_its_own_orientation_and_descriptor(tmp_path):
    copy = shutil.copy(SHIPPED / "lift.safetensors", tmp_path)
    for method in "lift", tp.Lift(), copy:
        chain = resolve_method(method)
        assert chain.name == "lift+lift" and chain.refiners == chain.detector.steps
    assert not resolve_method(tp.Lift(upright=True)).refiners
    assert resolve_method("lift+orientation+sift").refiners == (tp.Orientation(),)


def test_bad_options_and_the_weights_of_another_network_are_refused():
    for make, options, message in [
        (tp.KeyNet, {"weights": "tilde"}, "holds a tilde network, not a keynet one"),
        (tp.Lift, {"weights": "keynet"}, "is a detector, not a detector and descriptor"),
        (tp.KeyNet, {"levels": 0}, "levels"),
        (tp.Tilde, {"radius": 1.5}, "radius"),
    ]:
        with pytest.raises(tp.TiepointError, match=message):
            make(**options)


@pytest.mark.parametrize(("name", "sequence"), [("keynet", "boat"), ("tilde", "leuven"), ("lift", "graf")])
def test_with_tienet_they_solve_a_real_pair(shared, name, sequence):
    folder = shared / "eval/oxford" / sequence
    a, b = (
        tp.extract(
            tp.read_image(folder / f"img{n}.png").pixels[:400, :500], f"{name}+tienet", max_features=600
        )
        for n in (1, 2)
    )
    plane = Plane(np.loadtxt(folder / "H1to2p"), a.size, b.size)
    assert homography_error(a.keypoints, b.keypoints, tp.match_descriptors(a, b), plane) < 3
