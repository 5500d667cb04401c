from itertools import combinations

import cv2
import numpy as np
import pytest
from scenes import about_centre, blob, photograph, transfer, turn
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.descriptors.mldb import GRID, INNER, SIDE
from tiepoint.imaging.diffusion import NonlinearSpace
from tiepoint.imaging.sampler import sample
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("sigma", [2, 3.5, 6, 9])
def test_a_blob_is_found_at_its_place_and_about_its_scale(sigma, sign):
    found = tp.detect(sign * blob((128, 140), 70.3, 61.6, sigma), "akaze", max_features=1)
    np.testing.assert_allclose(found.xy, [(70.3, 61.6)], atol=0.1)
    assert found.scales[0] == pytest.approx(sigma, rel=0.25)


def test_the_bits_compare_the_means_of_cells(camera):
    keypoints = tp.detect(camera[:256, 128:384], "dog", max_features=50)
    pyramid = PreparedImage(tp.Image(camera[:256, 128:384])).derived(NonlinearSpace).pyramid
    patches = np.float64(sample(pyramid, keypoints, [GRID])).reshape(-1, SIDE, SIDE)
    channels = np.stack([patches, *np.gradient(patches, axis=(2, 1))], 3)[:, 1:-1, 1:-1]
    differences = []
    for n in (2, 3, 4):
        means = channels.reshape(-1, n, INNER // n, n, INNER // n, 3).mean((2, 4)).reshape(-1, n * n, 3)
        differences += [means[:, a] - means[:, b] for a, b in combinations(range(n * n), 2)]
    differences = np.hstack(differences)
    bits = np.unpackbits(
        tp.describe(camera[:256, 128:384], keypoints, "akaze").descriptors, 1, bitorder="little"
    )
    assert bits.shape == (50, 488) and not bits[:, 486:].any()
    clear = abs(differences) > 1e-6
    np.testing.assert_array_equal(bits[:, :486][clear], (differences > 0)[clear])


def test_it_finds_opencvs_keypoints_and_matches_them_as_well(camera):
    matrix = about_centre(camera, 0.75 * turn(40))
    images = camera, np.uint8(photograph(camera, matrix, 2).clip(0, 255))
    theirs = []
    for image in images:
        points, rows = cv2.xfeatures2d.AKAZE_create().detectAndCompute(image, None)
        keypoints = tp.Keypoints.from_points(
            [p.pt for p in points], scales=[p.size / 2 for p in points], scores=[p.response for p in points]
        )
        theirs.append(tp.Features(keypoints, rows, "hamming"))
    strongest = theirs[0].keypoints[np.argsort(-theirs[0].keypoints.scores)[:200]]
    tree = KDTree(tp.detect(camera, "akaze").xy)
    shared, by_chance = (
        np.mean(tree.query(strongest.xy + shift)[0] < strongest.scales / 2) for shift in (0, 9)
    )
    assert shared > max(0.5, 2 * by_chance)  # the derivative filters differ

    def right(a, b):
        i, j = tp.match_descriptors(a, b, ratio=0.85).indices.T
        return np.sum(np.linalg.norm(transfer(matrix, a.keypoints.xy[i]) - b.keypoints.xy[j], axis=1) < 1.5)

    ours = [
        tp.extract(image, "akaze", max_features=len(f), spread=0)
        for image, f in zip(images, theirs, strict=True)
    ]
    assert right(*ours) > 0.8 * right(*theirs) > 100
