import numpy as np

from tiepoint.tasks.flow.displacements import grid, median, read


def test_reading_is_bilinear_and_constant_beyond_the_edge():
    places = grid(np.empty((8, 13)))
    xy = np.random.default_rng(0).uniform(-4, 16, (5, 6, 2)).astype(np.float32)
    inside = xy.clip(0, (12, 7))
    np.testing.assert_allclose(read(places, xy), inside, atol=1e-5)
    np.testing.assert_allclose(read(places.prod(2), xy), inside.prod(2), atol=1e-4)


def test_the_median_removes_a_stray_vector_and_keeps_an_edge():
    motion = np.zeros((9, 9, 2), np.float32)
    motion[:, 5:] = 3, -2
    strayed = motion.copy()
    strayed[4, 1] = 50
    np.testing.assert_array_equal(median(strayed), motion)
