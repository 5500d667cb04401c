import cv2
import numpy as np
import pytest

import tiepoint as tp

pytestmark = pytest.mark.kernels


def cosines(a, b):
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (np.float64(a), np.float64(b)))
    return (a * b).sum(1)


def test_sift_agrees_with_opencv_bin_for_bin(camera):
    theirs, expected = cv2.SIFT_create(400, enable_precise_upscale=True).detectAndCompute(camera, None)
    x, y, size, angle = np.array([(*k.pt, k.size, k.angle) for k in theirs]).T
    keypoints = tp.Keypoints.from_points(np.c_[x, y], scales=size / 2, angles=np.radians(angle))
    found = tp.describe(camera, keypoints, "sift").descriptors
    assert np.median(cosines(found, expected)) > 0.97  # we sample a sharper level
    assert np.linalg.norm(found, axis=1) == pytest.approx(512, abs=3)


def test_rootsift_is_the_root_of_sifts_shares(camera):
    keypoints = tp.detect(camera, max_features=200)
    plain, root = (tp.describe(camera, keypoints, name).descriptors for name in ("sift", "rootsift"))
    shares = plain / plain.sum(1, keepdims=True)
    assert abs((root / 512) ** 2 - shares).max() < 1e-3


def test_a_flat_patch_gives_zeros():
    found = tp.describe(np.zeros((40, 40)), tp.Keypoints.from_points([(20, 20)]), "rootsift")
    assert not found.descriptors.any()
