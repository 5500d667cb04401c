"""The accuracy of `tp.match` beside OpenCV's tutorial pipeline, on pairs with known geometry.

    python benchmarks/accuracy.py DATA [--every N] [--sets NAME ...]

DATA is laid out as for estimators.py. The truth of a wxbs pair is a list of corresponding points.
"""

import argparse
import csv
import functools
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from estimators import SETS, corner_error, pose_error

import tiepoint as tp

MODELS = {name: model for name, (model, _) in SETS.items()} | {
    "extreme": "homography",
    "wxbs": "fundamental",
    "unrelated": "auto",
}
SOLVED = 10  # degrees or pixels
Answer = tuple[Any, np.ndarray, np.ndarray] | None  # a matrix or a pose, and the tie points


def by_tiepoint(a: Path, b: Path, model: str, cameras: Any) -> Answer:
    found = tp.match(a, b, model=model, cameras=cameras)
    answer = (found.rotation, found.translation) if cameras else found.matrix
    return (answer, found.points_a, found.points_b) if found else None


@functools.lru_cache(64)
def sift(path: Path) -> tuple[np.ndarray, np.ndarray]:
    keypoints, descriptors = cv2.SIFT_create().detectAndCompute(cv2.imread(str(path), 0), None)
    return np.array([keypoint.pt for keypoint in keypoints]), descriptors


def by_opencv(a: Path, b: Path, model: str, cameras: Any) -> Answer:
    """Default SIFT, ratio 0.8 and USAC; 15 inliers accept."""
    (p, x), (q, y) = sift(a), sift(b)
    neighbours = cv2.BFMatcher().knnMatch(x, y, k=2) if min(len(p), len(q)) >= 15 else []
    kept = [best for best, rival in neighbours if best.distance < 0.8 * rival.distance]
    if len(kept) < 15:
        return None
    p, q = p[[m.queryIdx for m in kept]], q[[m.trainIdx for m in kept]]
    if model == "homography":
        answer, inliers = cv2.findHomography(p, q, cv2.USAC_MAGSAC, 3.0)
    elif not cameras:
        answer, inliers = cv2.findFundamentalMat(p, q, cv2.USAC_MAGSAC, 1.0, 0.999, 10000)
    else:
        k, seen = cameras[0], transfer(cameras[0] @ np.linalg.inv(cameras[1]), q)
        e, inliers = cv2.findEssentialMat(p, seen, k, cv2.USAC_ACCURATE, 0.999, 1.0, 10000)
        pose = None if e is None else cv2.recoverPose(e[:3], p, seen, k, mask=inliers.copy())
        answer = pose and (pose[1], pose[2].ravel())
    if answer is None or np.count_nonzero(inliers) < 15:
        return None
    return answer, p[inliers.ravel() > 0], q[inliers.ravel() > 0]


def transfer(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(np.float64(points)[None], matrix)[0]


def rough_error(matrix: np.ndarray, p: np.ndarray, q: np.ndarray, truth: np.ndarray) -> float:
    """The median error of the tie points or of the matrix at them, in the image where it is smaller."""

    def median(partners: np.ndarray) -> float:
        misses = transfer(truth, p) - partners, transfer(np.linalg.inv(truth), partners) - p
        return np.median(np.linalg.norm(misses, axis=2).min(0))

    scattered = min(len(np.unique(points // 8, axis=0)) for points in (p, q)) >= 10
    return max(median(q), median(transfer(matrix, p))) if scattered else SOLVED


def epipolar_error(matrix: np.ndarray, truth: np.ndarray) -> float:
    """The median distance of the true points from their epipolar lines."""
    p, q = (np.c_[truth[:, k : k + 2], np.ones(len(truth))] for k in (0, 2))
    scales = [1 / np.hypot(*lines.T[:2]) for lines in (p @ matrix.T, q @ matrix)]
    return np.median(abs((q @ matrix * p).sum(1)) * np.mean(scales, 0))


def error(method: Any, data: Path, row: dict[str, str]) -> float:
    """Infinite if the method gives no answer."""
    name, paths, truth = row["set"], (data / row["a"], data / row["b"]), data / row["truth"]
    views = []
    if MODELS[name] == "essential":
        cameras = json.loads(truth.read_text())
        views = [{key: np.array(cameras[path.name][key]) for key in "KRt"} for path in paths]
    if (found := method(*paths, MODELS[name], [view["K"] for view in views] or None)) is None:
        return np.inf
    if views:
        return pose_error(found[0], views)
    if name == "planar":
        return corner_error(found[0], np.loadtxt(truth), tp.read_image(paths[0]).size)
    if name == "extreme":
        return rough_error(*found, np.loadtxt(truth))
    return epipolar_error(found[0], np.loadtxt(truth)) if name == "wxbs" else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every Nth pair")
    parser.add_argument("--sets", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    rows = list(csv.DictReader((arguments.data / "pairs.csv").read_text().splitlines()))
    for name in arguments.sets:
        chosen, limit = [row for row in rows if row["set"] == name], SETS.get(name, (0, None))[1]
        for label, method in {"tiepoint": by_tiepoint, "OpenCV": by_opencv}.items() if chosen else ():
            errors = np.array([error(method, arguments.data, row) for row in chosen[:: arguments.every]])
            figure = f"AUC@{limit} {100 * np.fmax(1 - errors / limit, 0).mean():.1f}" if limit else ""
            solved = "" if name == "unrelated" else f"solved {(errors < SOLVED).sum():3}"
            accepted = f"accepted {np.isfinite(errors).sum():3} of {len(errors):3}"
            print(f"{name:10} {label:9} {accepted}  {solved}  {figure}", flush=True)


if __name__ == "__main__":
    main()
