"""The steps of stitching, each against an independent answer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from mosaics import rotation, tiles
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

import tiepoint as tp
from tiepoint.tasks.stitching.adjust import adjustment
from tiepoint.tasks.stitching.adjust.adjustment import GENERATORS, Estimate, Ties, Transfer
from tiepoint.tasks.stitching.adjust.motion import solve
from tiepoint.tasks.stitching.render.cropping import largest_rectangle
from tiepoint.tasks.stitching.render.graph_cut import SINK, SOURCE, minimum_cut
from tiepoint.tasks.stitching.render.pyramid import Raster


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(20))
def test_the_cut_costs_what_scipy_can_push(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 30, 2))
    costs, sides = rng.integers(0, 12, shape), rng.choice(3, shape, p=[0.96, 0.02, 0.02])
    sides[:, 0], sides[:, -1] = SOURCE, SINK
    cells = np.arange(costs.size).reshape(shape)
    a, b = np.r_[cells[:-1].ravel(), cells[:, :-1].ravel()], np.r_[cells[1:].ravel(), cells[:, 1:].ravel()]
    room = (costs.flat[a] + costs.flat[b]) * (costs.flat[a] * costs.flat[b] > 0)
    node = np.where(sides > 0, sides - 1, cells + 2).ravel()
    graph = csr_array((room.astype(np.int32), (node[a], node[b])), (costs.size + 2,) * 2)
    cut = minimum_cut(costs, sides)
    assert room[cut.flat[a] != cut.flat[b]].sum() == maximum_flow(graph + graph.T, 0, 1).flow_value
    assert cut[(sides == SOURCE) & (costs > 0)].all() and not cut[sides == SINK].any()


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(5))
def test_no_rectangle_is_larger_than_the_crop(seed):
    mask = np.random.default_rng(seed).random((7, 9)) < 0.85
    top, left, height, width = largest_rectangle(mask)
    windows = [mask[y:, x:][: h + 1, : w + 1] for y, x, h, w in np.ndindex(7, 9, 7, 9)]
    assert mask[top : top + height, left : left + width].sum() == height * width
    assert height * width == max(window.size for window in windows if window.all())


@pytest.mark.kernels
def test_drawing_matches_opencv_within_bounds(camera):
    matrices = (np.eye(3), np.array([[0.98, -0.2, 130.3], [0.2, 0.98, -20.6], [1e-4, 0, 1]]))
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    images = [cv2.warpPerspective(camera[100:], matrix, (231, 203), flags=flags) for matrix in matrices]
    options = {"model": "homography", "projection": "planar", "focals": (None, None)}
    layout = tp.Layout(size=(341, 211), sizes=((231, 203),) * 2, transforms=matrices, **options)
    result = tp.stitch(images, layout=layout)
    assert np.abs(result.image / 1 - camera[100:311, :341])[result.mask].mean() < 1
    covered = sum(
        cv2.warpPerspective(np.ones((203, 231)), m, (341, 211), flags=cv2.INTER_NEAREST) for m in matrices
    )
    assert (result.mask != (covered > 0)).sum() < 5


@pytest.mark.parametrize("corner", [(20, 20), (21, 23)])
def test_pyramid_steps_are_opencvs(corner):
    raster = Raster(np.random.default_rng(0).random((13, 10), np.float32), *corner)
    whole = raster.window(0, 0, 60, 60)
    np.testing.assert_allclose(raster.reduced().window(0, 0, 30, 30), cv2.pyrDown(whole), atol=1e-6)
    np.testing.assert_allclose(raster.expanded(37, 40, 31, 28), cv2.pyrUp(whole)[37:68, 40:68], atol=1e-6)


@pytest.mark.parametrize("model", GENERATORS)
def test_the_jacobian_is_the_slope_of_the_residuals(model):
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.4, 0.4, (2, 1, 2, 6))
    ties = Ties(np.array([[0, 1]]), *points, np.ones((1, 6)), np.array([1.0, 1.2]), 100.0, 0)
    start = Estimate(model, np.array([rotation(5, 2, 9), rotation(-6, 4)]), np.array([1.1, 1.3]), -0.06)
    size, here = len(GENERATORS[model]), Transfer(start, ties)
    slots = [(image, g) for image in (0, 1) for g in range(size)] + [(0, size), (1, size), (0, size + 1)]
    for slot, slope in zip(slots, here.jacobian()[0], strict=True):
        step = np.zeros((2, size + 2))
        step[slot] = 1e-6
        moved = Transfer(adjustment._moved(start, step), ties)
        np.testing.assert_allclose((moved.residuals - here.residuals)[0] / 1e-6, slope, atol=0.01)


def test_the_sparse_solver_agrees_and_a_false_pair_is_dropped(monkeypatch):
    found = tp.stitch(tiles(3, 3)[0]).overlaps
    apart = next((0, b) for b in range(1, 9) if all((one.a, one.b) != (0, b) for one in found))
    false = replace(found[0], a=apart[0], b=apart[1], agreement=0.95)
    dense, _ = solve(found, np.full((9, 2), 200), [None] * 9, "auto")
    monkeypatch.setattr(adjustment, "_DENSE", 0)
    sparse, kept = solve([*found, false], np.full((9, 2), 200), [None] * 9, "auto")
    assert kept.tolist() == [True] * len(found) + [False] and sparse.estimate.model == "translation"
    np.testing.assert_allclose(sparse.residuals, dense.residuals, atol=0.02)
