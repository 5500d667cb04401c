import json
import shlex

import pytest

from tiepoint.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys, set_threads):
    """Runs a command line and checks its status. Gives its output, parsed if JSON, or its error."""

    def run(line, status=0):
        code = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert code == status, err
        if status == 2:
            assert err.startswith("tiepoint: error: ") and err.count("\n") == 1
            return err
        return json.loads(out) if "--json" in line else out

    return run
