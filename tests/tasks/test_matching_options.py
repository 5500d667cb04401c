"""Every task takes the options of `match`, and each of them takes effect."""

from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from scenes import texture

import tiepoint as tp

SIDE = 240
LEFT = np.arange(SIDE) < np.full((SIDE, 1), 130)
GRID = np.mgrid[20:220:6, 20:220:6].reshape(2, -1).T.astype(float)
SCENE = (255 * texture((300, 340))).astype(np.uint8)
A, B = SCENE[:SIDE, :SIDE], SCENE[9 : 9 + SIDE, 14 : 14 + SIDE]
TRUE, OTHER = (-14, -9), (-40, -30)
# On its left, A has moved as B says, and on its right otherwise.
TORN = np.where(np.arange(SIDE) < 110, B, SCENE[30 : 30 + SIDE, 40 : 40 + SIDE])

TASKS = {
    "align": lambda a, b, **options: tp.align(a, b, **options),
    "align_all": lambda a, b, **options: next(tp.align_all([a], b, **options)),
    "template": lambda a, b, **options: tp.rectify(a, template=b, **options),
    "stereo": lambda a, b, **options: tp.rectify(a, b, **options),
    "stitch": lambda a, b, **options: stitched(a, b, **options),
}


def stitched(*images, **options):
    return SimpleNamespace(geometry=next(iter(tp.stitch(images, **options).overlaps), None))


@pytest.fixture(params=TASKS)
def task(request):
    return TASKS[request.param]


def shift(found):
    return tuple(np.median(found.points_b - found.points_a, axis=0).round())


class Watching:
    """A matcher and a filter that note what they are given."""

    name = "watching"

    def __init__(self):
        self.features, self.filtered = [], 0

    def match(self, a, b, **options):
        self.features += [a, b]
        return tp.Nearest().match(a, b, **options)

    def keep(self, a, b, matches):
        self.filtered += 1
        return np.ones(len(matches), bool)


def test_the_method_matcher_filters_and_budget_are_used(task):
    parts = Watching()
    found = task(A, B, method="harris+brief", matcher=parts, filters=parts, max_features=150).geometry
    assert shift(found) == TRUE and parts.filtered
    assert {(side.descriptor, len(side)) for side in parts.features} == {("brief", 150)}


def test_masks_choose_what_is_matched(task):
    assert shift(task(A, TORN, masks=(None, ~LEFT)).geometry) == OTHER
    assert shift(task(A, TORN, masks=(LEFT & (np.arange(SIDE) < 110), None)).geometry) == TRUE


@pytest.mark.parametrize("task", [TASKS[name] for name in TASKS if name != "stitch"])
def test_effort_sets_the_attempts(task):
    assert task(A, 255 - B, effort="fast", max_features=300).geometry.tried == ("plain",)
    assert shift(task(A, 255 - B, max_features=300).geometry) == TRUE


def test_effort_sets_how_far_stitching_looks():
    for effort, looks in ("fast", 1), ("auto", 2):
        assert not tp.stitch([A, texture(A.shape, 5)], effort=effort, matcher=(parts := Watching()))
        assert len(set(map(id, parts.features))) == 2 * looks
    steep = tp.warp(SCENE, np.diag([0.25, 1, 1]), (85, 300))
    assert not tp.stitch([SCENE, steep], max_features=600)
    assert tp.stitch([SCENE, steep], max_features=600, effort="max")


def test_the_agreement_of_an_overlap_is_taken_within_the_masks():
    narrow = np.arange(SIDE) < np.full((SIDE, 1), 50)
    covered = np.where(narrow, B, (255 * texture((SIDE, SIDE), 5)).astype(np.uint8))
    assert not tp.stitch([A, covered])
    assert tp.stitch([A, covered], masks=[None, narrow]).overlaps[0].agreement > 0.97


def test_the_seed_reaches_the_estimator(task, monkeypatch):
    seeds = set()

    def estimate(*points, seed, **options):
        seeds.add(seed)
        return tp.estimate(*points, seed=seed, **options)

    monkeypatch.setattr("tiepoint.verification.verifier.estimate", estimate)
    task(A, B, seed=7, max_features=200)
    assert seeds == {7}


def test_a_dense_matcher_alone_decides(task):
    for moved, right in (TRUE, True), (OTHER, False):
        matcher = SimpleNamespace(correspond=lambda a, b, moved=moved: (GRID, GRID + moved, GRID[:, 0]))
        found = task(A, B, matcher=matcher, max_features=400).geometry
        assert bool(found) == right and (not right or shift(found) == TRUE)


@pytest.mark.parametrize(
    "option", ["method", "matcher", "filters", "max_features", "masks", "effort", "seed"]
)
def test_a_slip_is_refused(task, option):
    with pytest.raises(tp.TiepointError, match=r"nonsense|masks must"):
        task(A, B, **{option: "nonsense"})


@pytest.mark.parametrize("huge", [False, True])
def test_a_mask_holds_for_every_frame_of_a_stack(huge, monkeypatch, tmp_path):
    if huge:
        monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 50_000)
        monkeypatch.setattr("tiepoint.pipeline.coarse_to_fine._GRID", 2)
    tifffile.imwrite(stack := tmp_path / "stack.tif", np.stack([A, TORN, TORN, A, TORN]))
    for mask, moved in (~LEFT, OTHER), (np.arange(SIDE) < np.full((SIDE, 1), 105), TRUE):
        for found in tp.align(stack, masks=[mask]), tp.align(stack, A, masks=[mask, None]):
            assert shift(found.geometries[1]) == shift(found.geometries[4]) == tuple(-np.array(moved))
