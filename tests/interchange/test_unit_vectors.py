"""What hloc and kornia get in place of bytes and bits."""

import numpy as np
import pytest
import skimage.data
from scipy.spatial.distance import pdist

import tiepoint as tp
from tiepoint.formats.interchange.conventions import unit_vectors

NAMES = [name for name, entry in tp.methods().descriptors.items() if not entry.extra]


@pytest.mark.parametrize("method", [*NAMES, tp.Sift(bins="quadratic"), tp.Lbp(cells=2)], ids=str)
def test_all_distances_shrink_alike(method):
    """That holds only about the true origin, where all rows have one length."""
    features = tp.extract(skimage.data.camera()[100:260, 180:340], method, max_features=20)
    rows = features.descriptors
    if features.metric == "hamming":
        rows = np.unpackbits(rows, axis=1)
    vectors = unit_vectors(features)
    ratios = pdist(vectors) / pdist(rows.astype(float))
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert ratios.std() < 0.05 * ratios.mean()  # GLOH's projection varies the length a little
    if rows.dtype == np.uint8 and features.metric == "l2" and np.median(rows) < 40:
        assert np.array_equal(vectors > 0, rows > 0)
