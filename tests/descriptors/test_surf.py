import numpy as np
import pytest
from scenes import blob, texture, turn
from scipy import ndimage
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.descriptors.surf import GRID
from tiepoint.imaging.sampler import sample
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="module")
def image():
    return texture((160, 200))


def test_the_peaks_are_those_of_the_papers_filters(image):
    def determinant(lobe):
        second = np.outer(np.repeat([1, -2, 1], lobe), np.ones(2 * lobe - 1))
        halves = np.r_[np.ones(lobe), 0, -np.ones(lobe)]
        xx, xy, yy = (
            ndimage.correlate(image, k, float, "mirror") for k in (second.T, np.outer(halves, halves), second)
        )
        return (xx * yy - (0.9 * xy) ** 2) / lobe**4

    stack = np.array([determinant(lobe) for lobe in (3, 5, 7, 9)])
    peaks = (stack == ndimage.maximum_filter(stack, 3)) & (stack > 0.003)
    truth = np.argwhere(peaks[1:3, 3:-3, 3:-3])[:, :0:-1] + 3
    assert len(truth) > 100
    assert (KDTree(tp.detect(image, "surf").xy).query(truth, p=np.inf)[0] < 1).mean() > 0.93


def test_every_octave_finds_the_same_on_other_tiles(camera):
    image = np.hstack([camera[:229], camera[229:458], camera[:229, ::-1], camera[283:, :67]])
    wide, tall = (tp.Surf(contrast=0.05).detect(PreparedImage(tp.Image(view))) for view in (image, image.T))
    distances = KDTree(np.c_[tall.xy[:, ::-1], tall.scales]).query(np.c_[wide.xy, wide.scales])[0]
    large = wide.scales > 16
    assert np.mean(distances < 0.01) > 0.99 and large.sum() > 10 and (distances[large] < 0.01).all()


def test_the_strongest_are_those_of_mahotas(camera):
    theirs = pytest.importorskip("mahotas.features.surf").interest_points(camera, max_points=150)
    distances = KDTree(tp.detect(camera, "surf", max_features=600, spread=0).xy).query(theirs[:, 1::-1])[0]
    assert (distances < theirs[:, 2]).mean() > 0.7


@pytest.mark.parametrize("degrees", [0, 37, 90, 203, 359])
def test_the_sector_follows_the_gradient(degrees):
    ramp = (np.indices((101, 101))[::-1].T @ turn(degrees)[:, 0]).T
    found = tp.detect(blob((101, 101), 50, 50, 4) + 0.1 * ramp, tp.Surf(contrast=0.05))
    angle = found.angles[np.hypot(*(found.xy - 50).T).argmin()]
    assert abs(np.angle(np.exp(1j * (angle - np.radians(degrees))))) < np.radians(8)


def test_the_rows_are_the_papers_sums(image):
    keypoints = tp.detect(image, "hessian-affine", max_features=37)
    patches = sample(PreparedImage(tp.Image(image)).pyramid, keypoints, [GRID]).reshape(-1, 21, 21)
    dx, dy = (
        np.diff(patches[:, 1:] + patches[:, :-1], axis=2),
        np.diff(patches[..., 1:] + patches[..., :-1], axis=1),
    )
    weighted = np.stack([dx, dy, abs(dx), abs(dy)], 3) * blob((20, 20), 9.5, 9.5, 3.3)[..., None]
    sums = weighted.reshape(-1, 4, 5, 4, 5, 4).sum((2, 4)).reshape(-1, 64)
    rows = tp.describe(image, keypoints, tp.SurfDescriptor(signed=False)).descriptors
    np.testing.assert_allclose(rows, sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-4)


def test_a_bright_blob_is_negated():
    image = blob((80, 160), 40, 40, 4) - blob((80, 160), 120, 40, 4)
    keypoints = tp.Keypoints.from_points([(40, 40), (120, 40)], scales=4)
    plain, signed = (tp.describe(image, keypoints, tp.SurfDescriptor(signed=s)) for s in (False, True))
    np.testing.assert_array_equal(signed.descriptors, plain.descriptors * [[-1], [1]])
    with pytest.raises(tp.TiepointError, match="cannot be matched"):
        tp.match_descriptors(plain, signed)


@pytest.mark.parametrize("detector", ["surf", "harris"])
def test_saved_features_match_only_within_a_sign(image, tmp_path, detector):
    tp.save(tp.extract(image, f"{detector}+surf"), tmp_path / "a.npz")
    a, b = tp.load(tmp_path / "a.npz"), tp.extract(texture((160, 200), 1), f"{detector}+surf")
    bright_a, bright_b = (side.descriptors[:, 2::4].sum(1) < 0 for side in (a, b))
    assert 0.3 < bright_a.mean() < 0.7
    products = a.descriptors @ b.descriptors.T
    np.testing.assert_array_equal(products > 0, bright_a[:, None] == bright_b)
    rows, columns = tp.match_descriptors(a, b, ratio=1, mutual=False).indices.T
    np.testing.assert_array_equal(bright_a[rows], bright_b[columns])
