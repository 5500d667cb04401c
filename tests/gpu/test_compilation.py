import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tiepoint.gpu

SHARED_BYTES = 99 << 10  # the most that a program can have on the smallest cards since sm_80
ONE_STAGE = """
import torch, ahead_of_time
from tiepoint.gpu.stages.intensity import intensity
ahead_of_time.compiled_by(lambda: intensity(torch.zeros((1, 4, 4, 1), dtype=torch.uint8)), 80)
"""


@pytest.mark.process
def test_compiling_is_announced_once_and_only_when_it_happens(tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    for notices in 1, 0:
        command = [sys.executable, "-c", ONE_STAGE]
        done = subprocess.run(command, env=env, cwd=Path(__file__).parent, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert done.stderr.count("compiling for this GPU") == notices


@pytest.mark.process
@pytest.mark.parametrize("capability", ["80", "90"])
def test_every_kernel_compiles(capability):
    command = [sys.executable, Path(__file__).with_name("ahead_of_time.py"), capability]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = [json.loads(line) for line in done.stdout.splitlines()]

    source = "".join(path.read_text() for path in Path(tiepoint.gpu.__file__).parent.rglob("*.py"))
    launched = {name for name in re.findall(r"@kernel\ndef (\w+)", source) if f" {name}[" in source}
    assert {kernel["name"] for kernel in kernels} == launched
    assert max(kernel["shared"] for kernel in kernels) <= SHARED_BYTES
    assert {kernel["name"] for kernel in kernels if kernel["tensor cores"]} == {
        "_enter",
        "_convolve",
        "_search",
    }
