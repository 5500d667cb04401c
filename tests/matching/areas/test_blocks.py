"""Block matches and the models fitted to them, under known warps."""

import time
from dataclasses import replace

import numpy as np
import pytest
from areas import area_pair, other_sensor, shift
from scenes import about_centre, photograph, texture, transfer, turn

from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.matching.areas.fitting import fit_blocks, fit_each_model, simplest_fit
from tiepoint.matching.areas.overlap import CommonArea, Lattice
from tiepoint.matching.areas.search import search_areas
from tiepoint.verification.areas.refinement import refine_by_areas

SCENE = texture((220, 260))
LEVEL = Lattice(240, 16, 16)
WARPS = {
    "translation": shift(6.3, -4.55),
    "similarity": about_centre(SCENE, 1.1 * turn(25)),
    "affine": about_centre(SCENE, np.array([[1.08, 0.1], [0, 0.93]])),
    "homography": np.array([[1.05, 0.04, -9], [0.02, 1, 3], [3e-4, 1e-4, 1]]),
}
TONES = {"same": (lambda x: x, 0.1), "inverted": (lambda x: 1 - x, 0.1), "folded": (other_sensor, 0.3)}


def seen(matrix):
    """The scene under a warp, with no data beyond its edge."""
    return np.where(photograph(SCENE * 0 + 1, matrix) > 0.999, photograph(SCENE, matrix), np.nan)


def retoned(image, tone):
    return np.where(np.isnan(image), np.nan, tone(np.nan_to_num(image, nan=0.5)))


def misses(blocks, truth):
    return np.hypot(*(blocks.found.xy - transfer(truth, blocks.a.xy)).T)


@pytest.mark.parametrize("tone", TONES)
@pytest.mark.parametrize("model", WARPS)
def test_blocks_are_found_to_a_fraction_of_a_pixel(model, tone):
    truth, (change, tolerance) = WARPS[model], TONES[tone]
    images = area_pair(SCENE, retoned(seen(truth), change))
    blocks = CommonArea.of(images, shift(2.4, -1.7) @ truth).blocks(LEVEL)
    assert blocks.distinct.mean() > 0.8 and np.median(misses(blocks, truth)) < tolerance
    assert refine_by_areas(images, shift(2.4, -1.7) @ truth).common.distance(truth, 1) < tolerance


@pytest.mark.parametrize("model", WARPS)
def test_the_simplest_model_that_fits_is_named(model):
    truth, noise = WARPS[model], np.random.default_rng(0).normal(0, 0.02, SCENE.shape)
    blocks = CommonArea.of(area_pair(SCENE, seen(truth) + noise), truth).blocks(LEVEL)
    general = fit_blocks(blocks, "homography", truth)
    assert simplest_fit(fit_each_model(blocks, general), general) == model


def test_a_fit_ignores_a_third_of_stray_blocks():
    truth, rng = WARPS["affine"], np.random.default_rng(0)
    common = CommonArea.of(area_pair(SCENE, seen(truth)), start := shift(2, 1) @ truth)
    stray = rng.random(len(blocks := common.blocks(LEVEL))) < 1 / 3
    shifts = np.where(stray[:, None], rng.uniform(-6, 6, blocks.shifts.shape), blocks.shifts)
    fit = fit_blocks(replace(blocks, shifts=shifts), "affine", start)
    assert replace(common, matrix=fit.matrix).distance(truth, 1) < 0.1
    assert ((fit.membership < 0.5) == stray).mean() > 0.9


def test_an_edge_and_a_blank_fix_no_place():
    edge = np.float32(np.indices(SCENE.shape)[1] > 130)
    blocks = CommonArea.of(area_pair(edge, edge), np.eye(3)).blocks(LEVEL)
    inner = abs(blocks.a.xy[:, 1] - 110) < 85  # the image's own border ends the edge
    assert inner.sum() > 100 and not blocks.distinct[inner].any()


@pytest.mark.parametrize("by", ["mask", "NaN"])
def test_what_is_hidden_does_not_pull_the_blocks(by):
    """Bars lie at the same pixels of both images, and are far stronger than the scene."""
    usable, truth = np.indices(SCENE.shape)[1] % 64 > 12, shift(3, 2)
    bars = texture(SCENE.shape, 5) * 3 - 1 if by == "mask" else np.nan
    a, b = (np.where(usable, x, bars) for x in (SCENE, np.roll(SCENE, (2, 3), (0, 1))))
    images = area_pair(a, b, (usable if by == "mask" else None,) * 2)
    blocks = CommonArea.of(images, np.eye(3)).blocks(LEVEL)
    assert usable[0, blocks.a.xy[:, 0].round().astype(int)].all()
    assert blocks.distinct.all()
    assert (np.quantile(misses(blocks, truth), (0.5, 0.95)) < (0.1, 0.5)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "matrix",
    [
        np.zeros((3, 3)),
        np.ones((3, 3)),
        np.full((3, 3), np.nan),
        np.diag([1e30, 1e30, 1]),
        np.diag([1e-12, 1e-12, 1]),
        np.diag([1, 1e-9, 1]),
        shift(259, 0),
        shift(1e9, 0),
        [[1, 0, 0], [0, 1, 0], [-1 / 130, 0, 1]],
        [[0, 0, 100], [0, 1, 0], [1 / 100, 0, 0]],
    ],
)
def test_wild_matrices_find_no_support(matrix):
    areas = refine_by_areas(area_pair(SCENE, texture(SCENE.shape, 1)), np.array(matrix, float))
    assert not areas or areas.evidence.significance < 6


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (7, 0.95), (-33, 1.25), (110, 0.8), (200, 1)])
def test_the_search_finds_a_pose_across_sensors(degrees, scale):
    truth = shift(17, -11) @ about_centre(SCENE, scale * turn(degrees))
    images = area_pair(SCENE, retoned(seen(truth), other_sensor))
    common = CommonArea.of(images, truth)
    poses = (pose for poses in search_areas(images) for pose in poses)
    near = next(pose for pose in poses if common.distance(pose, 0.5) < 8)
    assert common.distance(refine_by_areas(images, near).fit.matrix, 1) < 0.5


def test_threads_do_not_change_the_blocks(set_threads):
    def blocks(threads):
        set_threads(threads)
        return CommonArea.of(area_pair(SCENE, seen(WARPS["affine"])), WARPS["affine"]).blocks(LEVEL)

    one, several = blocks(1), blocks(5)
    for name in "shifts", "peaks", "margins", "sharpness", "contrast":
        np.testing.assert_array_equal(getattr(one, name), getattr(several, name))


def test_threads_share_one_pyramid_of_each_image_and_mask(set_threads, monkeypatch):
    built, sweep = [], PreparedImage._sweep

    def slow_sweep(image, *args, **options):
        built.append(image)
        time.sleep(0.02)  # lets the other threads come to it
        return sweep(image, *args, **options)

    monkeypatch.setattr(PreparedImage, "_sweep", slow_sweep)
    set_threads(4)
    CommonArea.of(area_pair(SCENE, seen(WARPS["affine"])), WARPS["affine"]).blocks(LEVEL)
    assert len(built) == 3
