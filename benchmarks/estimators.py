"""tiepoint's estimator and PoseLib's on the same putative matches: accuracy, and CPU time on one thread.

    python benchmarks/estimators.py DATA [--every N] [--filtered]

DATA holds a pairs.csv with the columns set, a, b and truth. A truth is a homography as text, or a
cameras.json with each image's "K", "R" and "t". The matches are the default nearest neighbours, or with
--filtered those that `match` hands to its estimator, but unrefined.
PoseLib runs at 1 px for poses and 3 px for homographies, and needs 15 inliers.
"""

import argparse
import csv
import functools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import poselib

import tiepoint as tp

# The model of each set, and the error up to which its AUC is taken: degrees for poses, else pixels.
SETS = {
    "strecha": ("essential", 1),
    "hard3d": ("essential", 5),
    "planar": ("homography", 5),
    "unrelated": ("fundamental", None),
}
features = functools.lru_cache(64)(tp.extract)


def by_tiepoint(a: np.ndarray, b: np.ndarray, model: str, cameras: Any, **hints: Any) -> Any:
    found = tp.estimate(a, b, model=model, cameras=cameras, **hints)
    return (found.rotation, found.translation) if found and cameras else found.matrix


def by_poselib(a: np.ndarray, b: np.ndarray, model: str, cameras: Any, **_hints: Any) -> Any:
    options = {"max_iterations": 10000, "max_reproj_error": 3.0, "max_epipolar_error": 1.0}
    if cameras:
        pinholes = (
            {"model": "PINHOLE", "width": 0, "height": 0, "params": k.flat[[0, 4, 2, 5]]} for k in cameras
        )
        pose, report = poselib.estimate_relative_pose(a, b, *pinholes, options)
        answer = pose.R, pose.t
    else:
        answer, report = getattr(poselib, f"estimate_{model}")(a, b, options)
    return answer if sum(report["inliers"]) >= 15 else None


def pose_error(pose: Any, views: list[dict[str, np.ndarray]]) -> float:
    """The larger of the angles by which the rotation and the translation are off."""
    if pose[1] is None:
        return np.inf
    rotation = views[1]["R"] @ views[0]["R"].T
    shift = views[1]["t"] - rotation @ views[0]["t"]
    turn = (np.trace(pose[0].T @ rotation) - 1) / 2
    along = pose[1] @ shift / np.linalg.norm(pose[1]) / np.linalg.norm(shift)
    return np.degrees(np.arccos(np.clip(min(turn, along), -1, 1)))


def corner_error(matrix: np.ndarray, truth: np.ndarray, size: tuple[int, int]) -> float:
    corners = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]]) * [[size[0] - 1], [size[1] - 1], [1]]
    ours, true = matrix @ corners, truth @ corners
    return np.linalg.norm(ours / ours[2] - true / true[2], axis=0).mean()


def compare(data: Path, row: dict[str, str], filtered: bool) -> list[tuple[float, float]]:
    """The error and the seconds of each estimator on one pair."""
    model, paths = SETS[row["set"]][0], (data / row["a"], data / row["b"])
    first, second = map(features, paths)
    matches = tp.match_descriptors(first, second, ratio=0.975 if filtered else None)
    if filtered:
        matches = matches[tp.AffineFilter().keep(first.keypoints, second.keypoints, matches)]
    a, b = (
        side.keypoints.xy[rows].astype(float)
        for side, rows in zip((first, second), matches.indices.T, strict=True)
    )
    views = []
    if model == "essential":
        truth = json.loads((data / row["truth"]).read_text())
        views = [{key: np.array(truth[path.name][key]) for key in "KRt"} for path in paths]
    results = []
    for estimator in (by_tiepoint, by_poselib):
        start = time.thread_time()
        answer = estimator(
            a,
            b,
            model,
            [view["K"] for view in views] or None,
            scores=matches.scores,
            sizes=(first.size, second.size),
        )
        seconds = time.thread_time() - start
        if answer is None or model == "fundamental":
            error = np.inf if answer is None else 0.0
        else:
            error = (
                pose_error(answer, views)
                if views
                else corner_error(answer, np.loadtxt(data / row["truth"]), first.size)
            )
        results.append((error, seconds))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every Nth pair")
    parser.add_argument("--filtered", action="store_true", help="loose matches that pass the affine filter")
    arguments = parser.parse_args()
    tp.set_threads(1)
    rows = list(csv.DictReader((arguments.data / "pairs.csv").read_text().splitlines()))
    for name, (_, limit) in SETS.items():
        results = [
            compare(arguments.data, row, arguments.filtered)
            for row in [r for r in rows if r["set"] == name][:: arguments.every]
        ]
        for label, (errors, seconds) in zip(
            ("tiepoint", "PoseLib"), np.reshape(results, (-1, 2, 2)).transpose(1, 2, 0), strict=True
        ):
            if results:
                auc = f"AUC@{limit} {100 * np.fmax(1 - errors / limit, 0).mean():5.1f}" if limit else ""
                accepted = f"accepted {np.isfinite(errors).sum():3} of {len(errors):3}"
                print(
                    f"{name:10} {label:9} {accepted}  median {1000 * np.median(seconds):5.1f} ms  {auc}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
