"""These tests run on a GPU if there is one, and otherwise in Triton's interpreter, on tiny inputs."""

import importlib.util
import os
import warnings

import pytest
import skimage.data

from tiepoint.pipeline import devices

if not all(map(importlib.util.find_spec, ("torch", "triton"))):
    collect_ignore_glob = ["test_*.py"]
else:
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported


@pytest.fixture
def device(monkeypatch):
    """The device behind `device="cuda"`, which without a card is the interpreter's."""
    from tiepoint.gpu import extraction
    from tiepoint.gpu.stages import extrema, scale_space

    extraction._plans.clear()
    if torch.cuda.is_available():
        yield devices.open_gpu("cuda").device
        return
    monkeypatch.setattr(devices, "_card", lambda name: devices.Gpu(torch.device("cpu")))
    # The interpreter's time goes by the number of programs, whatever their size.
    monkeypatch.setitem(scale_space._DOWN, "COLUMNS", 256)
    monkeypatch.setitem(scale_space._ACROSS, "ROWS", 8)
    monkeypatch.setitem(extrema._SCAN, "ROWS", 16)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="triton")  # idle lanes divide by 0
        yield torch.device("cpu")


@pytest.fixture
def card(device):
    if device.type != "cuda":
        pytest.skip("needs a GPU")
    return device


@pytest.fixture
def picture(device):
    """A photograph, or for the interpreter a scrap of one that has a single octave."""
    pixels = skimage.data.astronaut()
    return pixels[:501, :487] if device.type == "cuda" else pixels[340:360, 130:230]
