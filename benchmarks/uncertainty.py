"""How often the 95% bounds of `tp.match` hold, and how far above the errors they lie.

python benchmarks/uncertainty.py warps PHOTOS    photographs under known warps, noise, blur and JPEG
python benchmarks/uncertainty.py poses DATA      pairs with poses, laid out as for estimators.py
"""

import argparse
import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from accuracy import MODELS, transfer

import tiepoint as tp

PLANAR = ("translation", "similarity", "affine", "homography")
# Noise in grey levels, blur in pixels, and JPEG's quality.
FAULTS = {"clean": (0, 0, None), "noise": (12, 0, None), "blur": (2, 2, None), "JPEG": (2, 0, 25)}
Trial = tuple[str, float, float]  # a group, a bound and an error


def random_warp(model: str, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    level, matrix, centring = PLANAR.index(model), np.eye(3), np.eye(3)
    if level > 0:
        matrix[:2] = cv2.getRotationMatrix2D((0, 0), rng.uniform(-40, 40), rng.uniform(0.75, 1.3))
    matrix[:2, :2] += (level > 1) * rng.normal(0, 0.1, (2, 2))
    matrix[2, :2] = (level > 2) * rng.normal(0, 0.2, 2) / size
    matrix[:2, 2], centring[:2, 2] = rng.uniform(-0.2, 0.2, 2) * size, -size / 2
    return np.linalg.inv(centring) @ matrix @ centring


def recorded(scene: np.ndarray, matrix: np.ndarray, fault: str, rng: np.random.Generator) -> np.ndarray:
    """The scene under a homography, as a sensor with this fault records it."""
    (noise, blur, quality), size = FAULTS[fault], np.array(scene.shape[::-1])
    finer = np.array([[4, 0, 1.5], [0, 4, 1.5], [0, 0, 1]])
    large = cv2.warpPerspective(np.float32(scene), finer @ matrix, 4 * size, flags=cv2.INTER_CUBIC)
    image = cv2.resize(large, size, interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (0, 0), blur) if blur else image
    image = rng.normal(image, noise).round().clip(0, 255).astype(np.uint8)
    if quality is None:
        return image
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)


def warps(folder: Path) -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted(folder.glob("*.jpg"))[:160]):
        scene, model, fault = cv2.imread(str(path), 0), PLANAR[number % 4], list(FAULTS)[number // 4 % 4]
        truth = random_warp(model, size := np.array(scene.shape[::-1]), rng)
        a = recorded(scene, np.eye(3), "clean" if fault == "blur" else fault, rng)
        if found := tp.match(a, recorded(scene, truth, fault, rng), model=model):
            points = np.dstack(np.meshgrid(*np.linspace(0, size - 1, 40).T)).reshape(-1, 2)
            wanted = transfer(truth, points)
            errors = np.hypot(*(transfer(found.matrix, points) - wanted).T)
            worst = errors[((wanted >= 0) & (wanted <= size - 1)).all(1)].max()
            yield from ((group, found.transfer_uncertainty, worst) for group in ("all", model, fault))


def poses(data: Path) -> Iterator[Trial]:
    for row in csv.DictReader((data / "pairs.csv").read_text().splitlines()):
        if MODELS.get(row["set"]) != "essential":
            continue
        paths, cameras = (data / row["a"], data / row["b"]), json.loads((data / row["truth"]).read_text())
        (k_a, r_a, t_a), (k_b, r_b, t_b) = ([np.array(cameras[p.name][key]) for key in "KRt"] for p in paths)
        if (found := tp.match(*paths, model="essential", cameras=(k_a, k_b))).translation is not None:
            shift = t_b - r_b @ r_a.T @ t_a
            turn = np.linalg.norm(cv2.Rodrigues(found.rotation @ r_a @ r_b.T)[0])
            swing = np.arctan2(np.linalg.norm(np.cross(shift, found.translation)), shift @ found.translation)
            yield f"{row['set']}, rotation", found.rotation_uncertainty, np.degrees(turn)
            yield f"{row['set']}, translation", found.translation_uncertainty, np.degrees(swing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=("warps", "poses"))
    parser.add_argument("folder", type=Path)
    arguments, groups = parser.parse_args(), defaultdict(list)
    for group, bound, error in {"warps": warps, "poses": poses}[arguments.kind](arguments.folder):
        groups[group].append((bound, error))
    for group, trials in groups.items():
        bounds, errors = np.transpose(trials)
        medians = f"median bound {np.median(bounds):.3f}, bound over error {np.median(bounds / errors):.1f}"
        print(f"{group:22} holds for {np.mean(errors <= bounds):4.0%} of {len(trials):3}; {medians}")


if __name__ == "__main__":
    main()
