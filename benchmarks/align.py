"""The figures of docs/align.md.

python benchmarks/align.py speed | accuracy DATA | stereo DATA | huge FOLDER

DATA holds poses/fountain-P11. `huge` needs 2.5 GB in FOLDER, and removes what it writes.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import tifffile
from scipy import ndimage

import tiepoint as tp
from tiepoint.geometry.algebra import transfer
from tiepoint.imaging.warping.warp import warped

WARPS = {
    "translation": np.array([[1, 0, 13.25], [0, 1, -7.7], [0, 0, 1]]),
    "similarity": np.array([[0.75, -0.27, 150], [0.27, 0.75, -30], [0, 0, 1]]),
    "affine": np.array([[1.05, 0.1, -20], [0.02, 0.9, 10], [0, 0, 1]]),
    "homography": np.array([[1.05, 0.1, -20], [0.02, 0.95, 10], [1e-4, 5e-5, 1]]),
}


def corner_error(matrix: np.ndarray, truth: np.ndarray, shape: tuple[int, ...]) -> float:
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * shape[1::-1]
    return np.linalg.norm(transfer(matrix, corners) - transfer(truth, corners), axis=1).mean()


def milliseconds(call: Callable[..., object], *arguments: object, **options: object) -> float:
    times = []
    for _ in range(9):
        start = time.thread_time()
        call(*arguments, **options)
        times.append(time.thread_time() - start)
    return 1e3 * min(times)


def speed() -> None:
    """One thread, 3 megapixels."""
    tp.set_threads(1)
    cv2.setNumThreads(1)
    colour = cv2.resize(skimage.data.astronaut(), (2000, 1500))
    grey = colour[..., 1].copy()
    images = [x for one in (colour, grey) for x in (one, one * np.uint16(257), one.astype(np.float32))]
    matrices = {
        "even": np.array([[0.99, 0.05, -20.3], [-0.05, 0.99, 30.1], [1e-6, 2e-6, 1]]),
        "shrinking": np.array([[0.95, 0.08, 40], [-0.06, 0.97, 45], [2.5e-5, 0, 1]]),
    }
    for (name, matrix), image in itertools.product(matrices.items(), images):
        ours = milliseconds(tp.warp, image, matrix, image.shape)
        cubic, linear = (
            milliseconds(cv2.warpPerspective, image, matrix, (2000, 1500), flags=flags)
            for flags in (cv2.INTER_CUBIC, cv2.INTER_LINEAR)
        )
        print(name, image.shape, image.dtype, f"{ours:.0f} ms; OpenCV cubic {cubic:.0f}, linear {linear:.0f}")


def accuracy(data: Path) -> None:
    """Photographs under known warps, made with SciPy's splines, with noise added to both images."""
    fountain = cv2.imread(str(data / "poses/fountain-P11/0004.jpg"), cv2.IMREAD_GRAYSCALE)
    photographs = [fountain, skimage.data.camera(), skimage.data.coins(), skimage.data.moon()]
    photographs += [skimage.data.astronaut()[..., 1], skimage.data.immunohistochemistry()[..., 1]]
    rng = np.random.default_rng(0)
    for noise in 0, 5, 20:
        errors, named = [], 0
        for image in photographs:
            pixels = np.indices(image.shape)[::-1].reshape(2, -1).T
            for model, truth in WARPS.items():
                sources = transfer(np.linalg.inv(truth), pixels).T[::-1]
                moved = ndimage.map_coordinates(image.astype(float), sources).reshape(image.shape)
                found = tp.align(
                    *((x + rng.normal(0, noise, x.shape)).round() for x in (image, moved))
                ).geometry
                errors.append(corner_error(found.matrix, truth, image.shape) if found else np.inf)
                named += found.model == model
        print(
            f"noise {noise}: median {np.median(errors):.3f} px, worst {max(errors):.3f} px, "
            f"model right in {named} of {len(errors)}"
        )


def stereo(data: Path) -> None:
    """Neighbouring views of the fountain. The surveyed cameras give matches without noise."""
    folder = data / "poses/fountain-P11"
    cameras = json.loads((folder / "cameras.json").read_text())
    for calibrated in True, False:
        rows = []
        for names in zip(sorted(cameras), sorted(cameras)[1:], strict=False):
            (ka, ra, ta), (kb, rb, tb) = ([np.array(cameras[name][key]) for key in "KRt"] for name in names)
            pair = tp.rectify(*(folder / name for name in names), cameras=(ka, kb) if calibrated else None)
            essential = np.cross(tb - rb @ ra.T @ ta, ra @ rb.T).T
            truth = np.linalg.inv(kb).T @ essential @ np.linalg.inv(ka)
            a, b = cv2.correctMatches(truth, pair.geometry.points_a[None], pair.geometry.points_b[None])
            gaps = transfer(pair.matrix_a, a[0])[:, 1] - transfer(pair.matrix_b, b[0])[:, 1]
            rows.append((pair.rms, np.sqrt(np.mean(gaps**2))))
        (ties, surveyed), worst = np.median(rows, 0), np.max(rows, 0)
        print(
            f"calibrated {calibrated}: tie points {ties:.2f} px (worst {worst[0]:.2f}), "
            f"surveyed {surveyed:.2f} px (worst {worst[1]:.2f})"
        )


class Terrain:
    """Endless 16-bit noise with detail at many scales, as `Pixels`."""

    shape, dtype = (20_000, 20_000), np.dtype(np.uint16)

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        # Periods without a common factor, so that the sum never repeats.
        self.layers = [
            cv2.resize(
                rng.normal(0, 2500, (period // grain,) * 2).astype(np.float32), (period,) * 2, None, 0, 0, 2
            )
            for grain, period in ((3, 2003), (12, 3001), (60, 4001), (250, 5003))
        ]

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        rows, columns = (np.arange(*part.indices(20_000)) for part in window)
        total = sum(layer[np.ix_(rows % len(layer), columns % len(layer))] for layer in self.layers)
        return (total + 30_000).astype(np.uint16)


def measured(*arguments: str | Path) -> dict:
    """Runs a command, prints its time and its peak of resident memory (on Linux), and returns its JSON."""
    script = (
        "import sys, tiepoint.cli; tiepoint.cli.main(sys.argv[1:]); print(open('/proc/self/status').read())"
    )
    start = time.perf_counter()
    lines = subprocess.check_output(
        [sys.executable, "-c", script, *arguments, "--json"], text=True
    ).splitlines()
    peak = next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
    print(f"{arguments[0]}: {time.perf_counter() - start:.0f} s, peak {peak * 1024 / 1e9:.2f} GB")
    return json.loads(lines[0])


def huge(parent: Path) -> None:
    """The whole command on two 20,000 × 20,000 16-bit TIFFs: one in strips, one in tiles."""
    truth = np.array([[0.998, -0.052, 700.3], [0.052, 0.998, -400.6], [0, 0, 1]])
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        moving, reference, output = (
            Path(folder, name) for name in ("moving.tif", "reference.tif", "out.tif")
        )
        terrain, layout = Terrain(), {"shape": Terrain.shape, "dtype": Terrain.dtype}
        strips = (terrain[y : y + 100, :].tobytes() for y in range(0, 20_000, 100))
        tifffile.imwrite(moving, strips, rowsperstrip=100, **layout)
        view, starts = warped(tifffile.memmap(moving, mode="r"), truth, Terrain.shape), range(0, 20_000, 512)
        tiles = (view[y : y + 512, x : x + 512] for y in starts for x in starts)
        tifffile.imwrite(reference, tiles, tile=(512, 512), **layout)
        found = measured("align", moving, reference, "-o", output)
        error = corner_error(np.array(found["matrix"]), truth, view.shape)
        print(f"{found['model']}, corners off by {error:.4f} px")
        print(measured("features", moving)["count"], "features")
        middle = np.s_[9000:11000, 9000:11000]
        gap = abs(tp.open_image(output).read(window=middle).astype(float) - view[middle])
        print(f"the output differs from the reference by {gap.mean():.1f} of 65,535 on average")


if __name__ == "__main__":
    {"speed": speed, "accuracy": accuracy, "stereo": stereo, "huge": huge}[sys.argv[1]](
        *map(Path, sys.argv[2:])
    )
