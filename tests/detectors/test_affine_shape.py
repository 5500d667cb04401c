import numpy as np
import pytest
from scenes import about_centre, photograph, texture, transfer, turn

import tiepoint as tp
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels


def ellipse(elongation, degrees, sigma):
    """A Gaussian blob at (60, 60), and the frame that makes it round."""
    frame = sigma * turn(degrees) @ np.diag([elongation**0.5, elongation**-0.5])
    own = (np.indices((121, 121))[::-1].T - 60) @ np.linalg.inv(frame).T
    return np.exp(-0.5 * (own**2).sum(2)).T, frame


def refine(image, keypoints, **options):
    return tp.AffineShape(**options).refine(PreparedImage(tp.Image(image)), keypoints)


@pytest.mark.parametrize(("elongation", "degrees"), [(1, 0), (1.5, 90), (2.2, 31), (3, 140), (4, 0)])
@pytest.mark.parametrize("sigma", [3, 5])
def test_an_elliptical_blob_gets_its_ellipse_with_the_same_area_and_vertical(elongation, degrees, sigma):
    image, truth = ellipse(elongation, degrees, sigma)
    found = refine(image, tp.Keypoints.from_points([(60, 60)], scales=sigma))
    assert np.linalg.cond(np.linalg.inv(truth) @ found.frames[0]) < 1.1
    assert found.scales[0] == pytest.approx(sigma, rel=1e-3)
    assert found.frames[0, 0, 1] == 0


@pytest.mark.parametrize("kind", ["harris", "hessian"])
def test_the_affine_detectors_carry_it(kind):
    image = texture((120, 120))
    carried, named = (tp.detect(image, name) for name in (f"{kind}-affine", f"{kind}-laplace+affine-shape"))
    np.testing.assert_array_equal(carried.frames, named.frames)
    assert np.median(np.linalg.cond(carried.frames)) > 1.2


@pytest.mark.parametrize("method", ["hessian-affine", "dog+affine-shape"])
def test_an_ellipse_is_detected_with_its_shape(method):
    image, truth = ellipse(1.6, 50, 5)
    best = tp.detect(image, method, spread=0)[0]
    assert np.hypot(*(best.xy[0] - 60)) < 0.2
    assert np.linalg.cond(np.linalg.inv(truth) @ best.frames[0]) < 1.1


def test_shapes_follow_a_tilt():
    image = texture((240, 240))
    matrix = about_centre(image, turn(20) @ np.diag([1.4, 1 / 1.4]) @ turn(65))
    here = tp.detect(image, tp.Hessian(upright=True))
    here = here[(here.scales > 2.5) & (abs(here.xy - 120) < 60).all(1)]
    there = tp.Keypoints(transfer(matrix, here.xy), here.frames, here.scores)
    a, b = refine(image, here), refine(photograph(image, matrix), there)
    assert len(here) > 20
    assert np.median(np.linalg.cond(np.linalg.inv(matrix[:2, :2] @ a.frames) @ b.frames)) < 1.2  # from 1.96


def test_a_point_on_an_edge_or_on_nothing_stays_round_and_the_first_can_be_dropped():
    image = np.repeat([[0.0] * 60 + [1.0] * 60], 120, 0)
    points = tp.Keypoints.from_points([(20, 60), (59.5, 60), (100, 60), (-500, 9)], scores=[4, 3, 2, 1])
    np.testing.assert_allclose(refine(image, points).frames, points.frames, atol=1e-3)
    np.testing.assert_array_equal(refine(image, points, drop=True).scores, [4, 2, 1])


@pytest.mark.parametrize("options", [{"rounds": 0}, {"roundness": 2}, {"elongation": 0.5}])
def test_bad_options_are_refused(options):
    with pytest.raises(tp.TiepointError, match=next(iter(options))):
        tp.AffineShape(**options)
