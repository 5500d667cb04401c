"""tiepoint's stitching beside OpenCV's Stitcher, on the same decoded images and threads.

    python benchmarks/stitch.py FOLDER... [--threads N] [--pictures FOLDER]

Each folder holds one set of images. Both sides use their defaults, take turns, and keep their best time.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

import tiepoint as tp
from tiepoint.formats.image.writing import write_image


def ours(images: list[np.ndarray]) -> tuple[np.ndarray | None, int]:
    """The panorama, and how many images it uses."""
    result = tp.stitch(images)
    return result.image, len(images) - len(result.left_out)


def opencv(images: list[np.ndarray]) -> tuple[np.ndarray | None, int]:
    """Likewise."""
    stitcher = cv2.Stitcher.create()
    status, image = stitcher.stitch(images)
    return (image, len(stitcher.component())) if status == cv2.Stitcher_OK else (None, 0)


def race(folder: Path, rounds: int, pictures: Path | None) -> None:
    """Prints one row of the table."""
    images = [tp.read_image(path).pixels.copy() for path in sorted(folder.iterdir())]
    colour = [image if image.ndim == 3 else np.dstack([image] * 3) for image in images]  # OpenCV refuses grey
    sides = {"tiepoint": (ours, images), "opencv": (opencv, colour)}
    best, cells = dict.fromkeys(sides, np.inf), {}
    for _ in range(rounds):
        for name, (stitch, given) in sides.items():
            start = time.perf_counter()
            image, used = stitch(given)
            best[name] = min(best[name], time.perf_counter() - start)
            size = "failed" if image is None else f"{image.shape[1]} × {image.shape[0]}"
            cells[name] = f"{used} of {len(images)}, {size}, {best[name]:.2f} s"
            if pictures and image is not None:
                write_image(image, pictures / f"{folder.name}-{name}.png")
    ratio = best["tiepoint"] / best["opencv"]
    print(f"| {folder.name} | {cells['tiepoint']} | {cells['opencv']} | {ratio:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pictures", type=Path, help="write both sides' panoramas here")
    options = parser.parse_args()
    tp.set_threads(options.threads)
    cv2.setNumThreads(options.threads)
    print("| Set | tiepoint | OpenCV | Time ratio |\n|---|---|---|---|")
    for folder in options.folders:
        race(folder, options.rounds, options.pictures)


if __name__ == "__main__":
    main()
