import numpy as np
import pytest

import tiepoint as tp

POINTS = np.array([[0, 0], [10, 20.5], [99, 79]])
SLANT = np.array([[1.1, 0.1, 3], [-0.2, 0.9, -4], [1e-3, 2e-4, 1]])


def shifts(*offsets, **fields):
    matrices = [[[1, 0, x], [0, 1, y], [0, 0, 1]] for x, y in offsets]
    return tp.Transform(matrices=matrices, **{"moving_size": (100, 80), "size": (100, 80)} | fields)


def test_a_transform_maps_points_and_its_inverse_maps_them_back():
    transform = tp.Transform(matrices=[SLANT], moving_size=(100, 80), size=(120, 90), units={"unit": "m"})
    assert transform([(0, 0), (100, 0)]) == pytest.approx(np.array([[3, -4], [113 / 1.1, -24 / 1.1]]))
    back = transform.inverse()
    assert back(transform(POINTS)) == pytest.approx(POINTS)
    assert (back.moving_size, back.size, back.units) == ((120, 90), (100, 80), {})


def test_each_frame_has_its_own_map():
    stack = shifts((1, 2), (3, 4), (5, 6))
    assert np.array_equal(stack(POINTS, frame=1) - POINTS, [(3, 4)] * 3)
    assert np.array_equal(POINTS - stack.inverse()(POINTS, frame=-1), [(5, 6)] * 3)
    assert np.array_equal(shifts((1, 2))(POINTS, frame=7) - POINTS, [(1, 2)] * 3)


def test_a_composition_does_one_after_the_other_and_lands_on_the_last_grid(tmp_path):
    stack = shifts((1, 2), (3, 4))
    slant = tp.Transform(matrices=[SLANT], moving_size=(100, 80), size=(120, 90), units={"unit": "m"})
    stack.then(slant).save(tmp_path / "both.json")
    both = tp.Transform.load(tmp_path / "both.json")
    assert both(POINTS, frame=1) == pytest.approx(slant(stack(POINTS, frame=1)))
    assert (both.moving_size, both.size, both.units) == ((100, 80), (120, 90), {"unit": "m"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda stack: stack(POINTS), "name one with frame="),
        (lambda stack: stack(POINTS, frame=2), "at most 1"),
        (lambda stack: stack(POINTS, frame=0.0), "whole number"),
        (lambda stack: stack([1, 2], frame=0), r"shape \(N, 2\)"),
        (lambda stack: stack.then(SLANT), "another Transform, not ndarray"),
        (lambda stack: stack.then(shifts((0, 0), moving_size=(9, 9))), "the second takes 9 × 9"),
        (lambda stack: stack.then(shifts(*[(0, 0)] * 3)), "stacks of 2 and 3 frames"),
        (lambda _: tp.Transform(matrices=[0 * SLANT], moving_size=(9, 9), size=(9, 9)).inverse(), "singular"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(tp.TiepointError, match=message):
        call(shifts((1, 2), (3, 4)))
