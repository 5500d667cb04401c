import weakref

import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch
from recipes import job
from scipy.ndimage import center_of_mass

import tiepoint as tp
from tiepoint.compute import threads
from tiepoint.formats.interchange.brown import is_brown
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.training.patches import photographs
from tiepoint.training.patches.batch import Augmentation, Batch
from tiepoint.training.patches.patch_recipe import brown_data
from tiepoint.training.patches.photographs import photograph_data
from tiepoint.training.render import _warp, render

CPU, SMALL = torch.device("cpu"), PatchLayout(16, (6.0,))
CALM = {"tilt": 0, "parallax": 0, "light": 0}


def correlations(patches, others=slice(None)):
    a, b = (patches - patches.mean((2, 3), keepdim=True)).flatten(1).chunk(2)
    return torch.cosine_similarity(a, b[others])


@pytest.mark.parametrize("seed", range(6))
def test_a_views_matrix_is_true(seed):
    y, x = np.indices((200, 260))
    spot = np.exp(-((x - 150) ** 2 + (y - 80) ** 2) / 18, dtype=np.float32)
    # A bright surround keeps the exposure from turning the dark ground into noise.
    view, matrix = render(np.maximum(spot, np.hypot(x - 150, y - 80) > 50), np.random.default_rng(seed))
    places = np.dstack([*np.indices(view.shape)[::-1], np.ones(view.shape)]) @ matrix.T
    near = view * (np.hypot(places[..., 0] - 150, places[..., 1] - 80) < 12)
    row, column = center_of_mass((near - near.max() / 2).clip(0))
    assert np.allclose(matrix @ [column, row, 1], [150, 80, 1], atol=0.25)


@pytest.mark.parametrize("shape", [(64, 64), (64, 301), (150, 70)])
def test_a_view_has_no_empty_corners(shape):
    random = np.random.default_rng(0)
    assert all(np.allclose(_warp(np.ones(shape, "f4"), random)[0], 1, atol=1e-3) for _ in range(40))


def test_pairs_are_alike_others_are_not_and_slips_are_true(data):
    torch.manual_seed(0)
    batch, same = Batch(data.training, 128, Augmentation(**CALM, rotated=0.5)), torch.eye(2).expand(256, 2, 2)
    patches, others = batch.read(SMALL), batch.others()
    aligned = batch.read(SMALL, torch.cat([batch.slips(same), same[128:]]))
    assert correlations(patches, others).median() < 0.3 < 0.6 < correlations(patches).median()
    assert correlations(aligned).median() > max(correlations(patches).median(), 0.85)
    assert batch.distinct[range(128), others].all() and not batch.distinct.diagonal().any()


def test_an_inverted_patch_is_the_negative_turned_half_round(data):
    patches = Batch(data.training, 64, Augmentation(**CALM, inverted=1)).read(SMALL)
    assert correlations(torch.cat([patches[:64], patches[64:].flip(2, 3)])).median() < -0.6


def test_held_out_pictures_are_never_trained_on(data):
    assert not set(data.training.subjects.tolist()) & set(data.held_out.subjects.tolist())
    assert (data.record["pictures"], data.record["held_out"]) == (3, 1)


def test_large_and_deep_pictures_give_several_scenes_at_any_thread_count(tmp_path, set_threads):
    for name in "ab":
        deep = np.tile(skimage.data.grass()[:100], 3).astype(np.uint16) * 4 + 30000
        PIL.Image.fromarray(deep).save(tmp_path / f"{name}.TIF")
    banks = []
    for count in 1, 2:
        set_threads(count)
        banks.append(photograph_data(job(tmp_path, 6)).training)
    assert torch.equal(banks[0].frames, banks[1].frames) and banks[0].views.max() == 3 * 8 - 1
    assert banks[0].frames[..., 2].max() < 800 < banks[0].places[:, 0].max()


def test_working_memory_does_not_grow_with_the_scenes(photos, set_threads, monkeypatch):
    real, alive, counts = photographs._scene, weakref.WeakSet(), []

    def scene(grey, *others):
        alive.add(work := torch.zeros(1))
        threads.run(lambda _: work, range(2))  # as a scale space does
        counts.append(len(alive))
        return real(grey[:64, :64], *others)

    set_threads(2)
    monkeypatch.setattr(photographs, "_scene", scene)
    photograph_data(job(photos, 24))
    assert len(counts) == 24 and max(counts) <= 12


def test_a_brown_folder_gives_the_pairs_that_it_lists(tmp_path):
    random, gravel = np.random.default_rng(0), skimage.data.gravel()
    points = np.arange(500) // 2  # the second sheet is not full
    corners = random.integers(0, 448, (250, 2))[points]
    patches = np.zeros((512, 64, 64), np.uint8)
    patches[:500] = [gravel[y : y + 64, x : x + 64] for y, x in corners]
    for number, sheet in enumerate(patches.reshape(2, 16, 16, 64, 64).swapaxes(2, 3).reshape(2, 1024, 1024)):
        PIL.Image.fromarray(sheet).save(tmp_path / f"patches{number:04}.bmp")
    (tmp_path / "info.txt").write_text("".join(f"{point} 0\n" for point in points))
    assert is_brown(tmp_path)
    data = brown_data(job(tmp_path, 9))
    assert (len(data.held_out), len(data.training)) == (128, 122)
    batch = Batch(data.training, 64, Augmentation(**CALM))
    assert correlations(batch.read(SMALL)).median() > 0.8
    assert correlations(batch.read(PatchLayout(16, (40.0,)))).median() > 0.6  # no neighbour leaks in
    (tmp_path / "info.txt").write_text("".join(f"{point // 2} 0\n" for point in range(600)))
    with pytest.raises(tp.TiepointError, match=r"patches0002\.bmp"):
        brown_data(job(tmp_path, 9))
