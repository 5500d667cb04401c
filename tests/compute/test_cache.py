"""The kernel cache, on a copy of the package with two small modules added."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tiepoint

pytestmark = pytest.mark.process

CALLEE = """from tiepoint.compute.kernel import kernel
@kernel(inner=True)
def offset():
    return {}
"""
CALLER = """from tiepoint.compute.kernel import kernel
from tiepoint.callee import offset
def adder(step):
    @kernel
    def add(x):
        return x + step + offset()
    return add
"""


@pytest.fixture
def run(tmp_path):
    package = tmp_path / "tiepoint"
    shutil.copytree(Path(tiepoint.__file__).parent, package, ignore=shutil.ignore_patterns("*.safetensors"))
    (package / "callee.py").write_text(CALLEE.format(1))
    (package / "caller.py").write_text(CALLER)

    def run(cache=tmp_path / "cache"):
        """Two sums, and whether the process compiled."""
        code = "from tiepoint.caller import adder; print(adder(10)(0), adder(20)(0))"
        env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        done = subprocess.run(
            [sys.executable, "-Bc", code], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), "compiling" in done.stderr

    return run


def test_a_second_process_compiles_nothing_until_a_callee_changes(run, tmp_path):
    assert run() == ("11 21", True)
    assert run() == ("11 21", False)
    (tmp_path / "tiepoint" / "callee.py").write_text(CALLEE.format(2))
    assert run() == ("12 22", True)
    assert len(list((tmp_path / "cache").rglob("*.bin"))) == 2  # stale entries are replaced, not kept


def test_racing_processes_agree_and_a_truncated_entry_heals(run, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert {sums for sums, _ in pool.map(lambda _: run(), range(4))} == {"11 21"}
    for entry in (tmp_path / "cache").rglob("*.bin"):
        entry.write_bytes(entry.read_bytes()[:500])
    assert run() == ("11 21", True)
    assert run() == ("11 21", False)


def test_with_nowhere_to_write_kernels_run_uncached(run, tmp_path):
    before = set(tmp_path.rglob("*"))
    assert run(cache=tmp_path / "tiepoint" / "caller.py" / "not-a-folder") == ("11 21", True)
    assert set(tmp_path.rglob("*")) == before  # so a read-only install loses nothing
