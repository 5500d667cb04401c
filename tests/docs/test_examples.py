"""Every example in the README and the manual runs, and every link leads somewhere."""

import contextlib
import glob
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import distributed
import pytest

import tiepoint as tp
from tiepoint.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Shell(contextlib.ExitStack):
    """Runs one block's lines. Addresses and shared folders become this machine's."""

    def run(self, line):
        program, *words = shlex.split(line, comments=True)
        getattr(self, program)(*words)

    def tiepoint(self, *words):
        if "--cluster" in words:
            words = [*words[:-1], self.cluster.scheduler_address]
            words = [word.replace("/mnt/", "") for word in words]
        expanded = [name for word in words for name in (sorted(glob.glob(word)) if "*" in word else [word])]  # noqa: PTH207
        assert main(expanded) == 0, words

    def dask(self, role, *_):
        if role == "scheduler":
            options = {"n_workers": 0, "processes": False, "host": "127.0.0.1", "dashboard_address": None}
            self.cluster = self.enter_context(distributed.LocalCluster(protocol="tcp", **options))
        else:
            self.cluster.scale(1)

    def colmap(self, command, *words):
        import pycolmap

        assert command == "mapper"
        assert pycolmap.incremental_mapping(*words[1::2])

    def python(self, script, *words):
        """A benchmark needs outside data and minutes, so it only has to start and know the options."""
        done = subprocess.run([sys.executable, ROOT / script, "--help"], capture_output=True, text=True)
        assert done.returncode == 0 and all(word in done.stdout for word in words if word.startswith("--"))

    def make(self, target, *_):
        """CI runs the targets and the installations itself; see .ci/run."""
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()

    def pip(self, _command, package):
        for extra in re.findall(r"\[(\w+)\]", package):
            assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()


@pytest.fixture
def briefly(monkeypatch):
    """Training takes one step."""
    train = tp.train

    def one_step(*args, **options):
        return train(*args, **options | {"minutes": 1e-6, "scenes": 2})

    monkeypatch.setattr(tp, "train", one_step)


@pytest.mark.process
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if BLOCK.search(page.read_text()) and page.name != "gpu.md"  # see tests/gpu
    ],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch, lay_out_files, variables, briefly):
    for number, (language, example) in enumerate(BLOCK.findall(page.read_text())):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        lay_out_files(example.replace("/mnt/", ""))
        assert language in ("python", "sh", "text", "mermaid"), "an example says what it is; output is text"
        if language == "python":
            exec(compile(example, f"{page.name}, example {number + 1}", "exec"), variables)
        elif language == "sh":
            with Shell() as shell:
                for line in example.splitlines():
                    shell.run(line)


@each_page
def test_the_links_lead_somewhere(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", file.read_text()), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_the_api_reference_is_current():
    written = runpy.run_path(ROOT / "docs/make_api.py")["page"]()
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == written, "run python docs/make_api.py"
