import PIL.Image
import pytest
import skimage.data
import torch
from recipes import change_recipe, job

from tiepoint.training.patches.photographs import photograph_data


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """These batches are tiny, and more threads only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def small_batches(monkeypatch):
    """For tests of what surrounds the steps."""
    monkeypatch.setattr("tiepoint.training.patches.patch_recipe._BATCHES", 2)
    for name in "tienet", "yi":
        change_recipe(monkeypatch, name, batch=256)


@pytest.fixture(scope="package")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in "astronaut", "camera", "coins", "gravel":
        PIL.Image.fromarray(getattr(skimage.data, name)()[60:252, 100:324]).save(folder / f"{name}.png")
    return folder


@pytest.fixture(scope="package")
def data(photos):
    return photograph_data(job(photos, 4))
