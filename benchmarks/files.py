"""The figures of docs/formats.md, and the large mosaic of docs/stitch.md.

python benchmarks/files.py speed [SOURCE] | mosaic FOLDER

SOURCE is the src folder of another version, to race against. `mosaic` needs 3 GB in FOLDER and in the
temporary folder, and removes what it writes.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
import tifffile

SIZES = {"small": (640, 480), "large": (4000, 3000), "huge": (8000, 6000)}
PLACE = [(33550, 12, 3, (2, 2, 0)), (33922, 12, 6, (0, 0, 0, 1000, 5000, 0))]


def colours(values: np.ndarray) -> PIL.Image.Image:
    return PIL.Image.fromarray((values[..., None] // [256, 300, 400]).astype(np.uint8))


KINDS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "photo.jpg": lambda path, values: colours(values).save(path, quality=90),
    "photo.png": lambda path, values: colours(values).save(path, compress_level=1),
    "16-bit.tif": tifffile.imwrite,
    "stack.tif": lambda path, x: tifffile.imwrite(
        path, np.array([x, x]), imagej=True, metadata={"axes": "TYX"}
    ),
    "geo.tif": partial(tifffile.imwrite, compression="zlib", extratags=PLACE),
}


def timed(task: str, file: Path, size: tuple[int, int]) -> float:
    """The processor time of one call, on one thread, in whichever version this process imports."""
    import tiepoint as tp

    tp.set_threads(1)
    output, tiles = file.with_stem("out"), [file.with_stem(f"{side}-{file.stem}") for side in "ab"]
    turn = tp.Transform(matrices=[[[1, 0.01, 2.5], [-0.01, 1, 3.5], [0, 0, 1]]], moving_size=size, size=size)
    layout = file.with_name(f"{file.name}.json")
    if task == "stitch" and not layout.exists():
        tp.stitch(tiles).save(layout)
    start = time.process_time()
    if task == "read":
        tp.read_image(file)
    elif task == "align":
        tp.align(file, turn, output=output)
    else:
        tp.stitch(tiles, layout=layout).save(output)
    return time.process_time() - start


def command_time(source: str, *arguments: str | Path) -> float:
    before = sum(os.times()[2:4])
    variables = os.environ | {"PYTHONPATH": source, "PYTHONPYCACHEPREFIX": str(Path(arguments[-1]).parent)}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed version has its bytecode
    subprocess.run(
        [sys.executable, "-m", "tiepoint", *arguments], env=variables, check=True, capture_output=True
    )
    return sum(os.times()[2:4]) - before


def race(title: str, calls: list[Callable[[], float]], rounds: int) -> None:
    """The least time of each, after a round in which to compile."""
    least = np.min([[call() for call in calls] for _ in range(rounds + 1)][1:], 0)
    print(f"{title:28}", *(f"{1e3 * x:9.1f} ms" for x in least), f"{least[0] / least[-1]:6.2f}", flush=True)


def speed(*others: Path) -> None:
    """Reading a file; aligning it by a saved transform; stitching its halves by a saved layout."""
    from align import Terrain

    sources = [str(Path(__file__).parents[1] / "src"), *map(str, others)]
    with ExitStack() as stack:
        folder, terrain, workers = Path(stack.enter_context(tempfile.TemporaryDirectory())), Terrain(), []
        for source in sources:
            sys.path.insert(0, source)  # a spawned process starts with this path
            workers.append(stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))))
            workers[-1].submit(int).result()
            del sys.path[0]
        for name, (width, height) in SIZES.items():
            values, part = terrain[:height, :width], width * 3 // 5
            for kind in ["16-bit.tif", "geo.tif"] if name == "huge" else KINDS:
                file = folder / f"{name}-{kind}"
                for prefix, columns in ("", np.s_[:]), ("a-", np.s_[:part]), ("b-", np.s_[-part:]):
                    KINDS[kind](file.with_name(prefix + file.name), values[:, columns])
                for task in "read", "align", "stitch":
                    job = timed, task, file, (width, height)
                    calls = [lambda x=x, job=job: x.submit(*job).result() for x in workers]
                    race(f"{task} {file.name}", calls, 20 if name == "small" else 2)
        for kind in KINDS:
            tiles, output = [folder / f"{side}-small-{kind}" for side in "ab"], folder / f"command-{kind}"
            for command in "align", "stitch":
                calls = [partial(command_time, x, command, *tiles, "-o", output) for x in sources]
                race(f"tiepoint {command} {kind}", [partial(afresh, output, call) for call in calls], 4)


def afresh(output: Path, call: Callable[[], float]) -> float:
    output.unlink(missing_ok=True)
    return call()


def mosaic(parent: Path) -> None:
    """The whole command on 10 × 10 tiles of a 20,000 × 20,000 scene: 16-bit TIFFs, then colour JPEGs."""
    from align import Terrain, measured

    import tiepoint as tp

    terrain, starts, side = Terrain(), range(0, 18_000, 1980), 2180
    for kind in "16-bit.tif", "photo.jpg":
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            tiles = {Path(folder, f"{y:05}-{x:05}-{kind}"): (y, x) for y in starts for x in starts}
            for path, (y, x) in tiles.items():
                KINDS[kind](path, terrain[y : y + side, x : x + side])
            found = measured("stitch", *tiles, "-o", output := Path(folder, "out.tif"))
            middle, out = np.s_[9000:11000, 9000:11000], tp.open_image(output)
            truth = terrain[middle] if kind.endswith(".tif") else np.asarray(colours(terrain[middle]))
            gap = np.abs(out.read(window=middle).astype(float) - truth).mean()
            print(f"{out}, {len(found['left_out'])} left out, {gap:.2f} from the scene on average")


if __name__ == "__main__":
    {"speed": speed, "mosaic": mosaic}[sys.argv[1]](*map(Path, sys.argv[2:]))
