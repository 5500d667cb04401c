"""From a folder to a COLMAP database, by tiepoint and by pycolmap, and what one mapper makes of each.

    python benchmarks/colmap.py SCENE... --work DIR

A scene is a folder of photographs with a cameras.json that gives each one's true "R" and "t". Both sides
run with their defaults on one thread, and times are CPU seconds. COLMAP's results stay in DIR and are reused.
"""

import argparse
import itertools
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pycolmap
from scipy.spatial import procrustes


def colmap_database(scene: Path, names: list[str], database: Path) -> None:
    extraction = pycolmap.FeatureExtractionOptions(num_threads=1)
    pycolmap.extract_features(database, scene, names, extraction_options=extraction)
    pycolmap.match_exhaustive(database, pycolmap.FeatureMatchingOptions(num_threads=1))


def tiepoint_database(scene: Path, names: list[str], database: Path) -> None:
    import tiepoint as tp

    tp.set_threads(1)
    tp.match_all(scene, store=database.with_name("store.db"), colmap=database)


def errors(model: pycolmap.Reconstruction, truth: dict) -> dict[str, float]:
    """Medians over pairs of the relative pose's errors in degrees, and over cameras of the position's.

    Positions are compared after the best similarity, in thousandths of the true cameras' spread. The worst
    pair's rotation error shows a camera that a false link has misplaced.
    """
    images = [image for image in model.images.values() if image.has_pose]
    found = [image.cam_from_world().matrix() for image in images]
    true = [np.c_[truth[image.name]["R"], truth[image.name]["t"]] for image in images]
    centres = [np.array([-pose[:, :3].T @ pose[:, 3] for pose in poses]) for poses in (found, true)]

    turns, directions = [], []
    for i, j in itertools.combinations(range(len(images)), 2):
        a, b = (poses[j][:, :3] @ poses[i][:, :3].T for poses in (found, true))
        turns.append(2 * np.arcsin(min(np.linalg.norm(a - b) / np.sqrt(8), 1)))
        a, b = (poses[i][:, :3] @ (c[j] - c[i]) for poses, c in zip((found, true), centres, strict=True))
        directions.append(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b))

    target, moved, _ = procrustes(centres[1], centres[0])
    misses = np.linalg.norm(moved - target, axis=1) * np.sqrt(len(target))
    return {
        "rotation": np.degrees(np.median(turns)),
        "direction": np.degrees(np.median(directions)),
        "position": 1000 * np.median(misses),
        "worst": np.degrees(max(turns)),
    }


def measure(scene: Path, folder: Path, build: Callable[[Path, list[str], Path], None]) -> None:
    """Builds the database and its models in `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    names, database = sorted(json.loads((scene / "cameras.json").read_text())), folder / "colmap.db"
    start = time.process_time()
    build(scene, names, database)
    middle = time.process_time()
    options = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=0)
    pycolmap.incremental_mapping(database, scene, folder / "models", options)
    times = {"database": middle - start, "mapping": time.process_time() - middle}
    (folder / "times.json").write_text(json.dumps(times))


def report(scene: Path, folder: Path) -> str:
    truth = json.loads((scene / "cameras.json").read_text())
    times = json.loads((folder / "times.json").read_text())
    line = f"{scene.name:14}{folder.name:9}{times['database']:9.1f}{times['mapping']:9.1f}"
    models = [pycolmap.Reconstruction(path) for path in sorted((folder / "models").glob("*"))]
    model = max(models, key=lambda model: model.num_reg_images(), default=None)
    if model is None or model.num_reg_images() < 3:
        return f"{line}   no model of three images"
    line += f"{model.num_reg_images():7}/{len(truth):<3}{model.num_points3D():8}"
    return line + "".join(f"{error:10.3f}" for error in errors(model, truth).values())


def main() -> None:
    sides = {"colmap": colmap_database, "tiepoint": tiepoint_database}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path, metavar="SCENE")
    parser.add_argument("--work", required=True, type=Path, metavar="DIR")
    parser.add_argument("--only", choices=sides)
    arguments = parser.parse_args()
    pycolmap.logging.minloglevel = pycolmap.logging.ERROR
    print(f"{'':23} database  mapping registered  points  rotation direction  position     worst")
    for scene, side in itertools.product(arguments.scenes, [arguments.only] if arguments.only else sides):
        folder = arguments.work / scene.name / side
        if side != "colmap" or not (folder / "times.json").exists():
            measure(scene, folder, sides[side])
        print(report(scene, folder), flush=True)


if __name__ == "__main__":
    main()
