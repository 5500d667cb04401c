import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tiepoint.gpu

SHARED_BYTES = 99 << 10  # the most that a program can have on the smallest cards since sm_80


@pytest.mark.process
@pytest.mark.parametrize("capability", ["80", "90"])
def test_every_kernel_compiles(capability):
    command = [sys.executable, Path(__file__).with_name("ahead_of_time.py"), capability]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = [json.loads(line) for line in done.stdout.splitlines()]

    source = "".join(path.read_text() for path in Path(tiepoint.gpu.__file__).parent.glob("*.py"))
    launched = {name for name in re.findall(r"@kernel\ndef (\w+)", source) if f" {name}[" in source}
    assert {kernel["name"] for kernel in kernels} == launched
    assert max(kernel["shared"] for kernel in kernels) <= SHARED_BYTES
    assert {kernel["name"] for kernel in kernels if kernel["tensor cores"]} == {
        "_enter",
        "_convolve",
        "_search",
    }
