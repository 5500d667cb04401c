import shutil
from pathlib import Path

import pytest


@pytest.fixture
def data(tmp_path):
    """A copy of the released files, so that no test can change them."""
    return shutil.copytree(Path(__file__).parent / "data", tmp_path / "data")
