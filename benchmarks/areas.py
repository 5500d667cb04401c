"""The figures of docs/areas.md.

python benchmarks/areas.py speed | accuracy DATA

DATA has a pairs.csv with the sets `modal` and `mismatched`. A truth file has rows of xa ya xb yb.
"""

import csv
import sys
import timeit
from pathlib import Path

import numpy as np
import skimage.data
import skimage.transform

import tiepoint as tp
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.matching.areas.channels import AreaImage
from tiepoint.matching.areas.overlap import CommonArea
from tiepoint.pipeline.attempts.areas import proved_poses
from tiepoint.verification.areas.evidence import weigh_areas
from tiepoint.verification.areas.judgement import fault_of
from tiepoint.verification.areas.refinement import refine_by_areas

MATRIX = np.array([[0.82, -0.57, 380], [0.57, 0.82, -190], [0, 0, 1]])


def speed() -> None:
    tp.set_threads(1)
    scene, other = (
        skimage.transform.resize(x, (1000, 1000)) for x in (skimage.data.camera(), skimage.data.moon())
    )
    turned = np.cos(4 * tp.warp(scene, MATRIX, scene.shape))  # another sensor's tones
    a, b, stranger = (AreaImage(PreparedImage(tp.Image(x))) for x in (scene, turned, other))

    def check() -> None:
        common = CommonArea.of((a, b), MATRIX)
        assert not fault_of(common, weigh_areas(common))

    cases = {
        "check of a confident model": lambda: weigh_areas(CommonArea.of((a, a), np.eye(3)), glance=True),
        "check with the test for repeats": check,
        "refinement": lambda: refine_by_areas((a, b), MATRIX),
        "search that succeeds": lambda: proved_poses((a, b))[0],
        "search that fails": lambda: proved_poses((a, stranger)),
    }
    for name, case in cases.items():
        print(f"{name}: {1e3 * min(timeit.repeat(case, number=1, repeat=10)):.1f} ms")


def accuracy(data: Path) -> None:
    excess, accepted = [], []
    for row in csv.DictReader((data / "pairs.csv").read_text().splitlines()):
        if row["set"] == "mismatched":
            accepted.append(bool(tp.align(data / row["a"], data / row["b"])))
        elif row["set"] == "modal":
            found, truth = tp.align(data / row["a"], data / row["b"]), np.loadtxt(data / row["truth"])
            a, b = np.c_[truth[:, :2], np.ones(len(truth))], truth[:, 2:]
            best = np.median(np.hypot(*(a @ np.linalg.lstsq(a, b)[0] - b).T))
            excess.append(np.median(np.hypot(*(found.transform(a[:, :2]) - b).T)) - best if found else np.nan)
    print(f"modal: {np.less(excess, 3).sum()} right and {np.greater(excess, 6).sum()} wrong of {len(excess)}")
    print(f"mismatched: {sum(accepted)} accepted of {len(accepted)}")


if __name__ == "__main__":
    {"speed": speed, "accuracy": accuracy}[sys.argv[1]](*map(Path, sys.argv[2:]))
