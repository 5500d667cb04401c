"""Time and memory of every public call and command as its input grows, as Markdown tables.

    python benchmarks/scaling.py PHOTOS [CASE ...] [--sizes FIRST:END] [--patience SECONDS]

PHOTOS is a folder of some 200 JPEG files or more. Each row has a process of its own. A kernel that is not in
the cache yet spoils its cell. Linux only.
"""

import argparse
import ctypes
import math
import multiprocessing
import os
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
from scaling_inputs import Album, Input, K, Pictures, Points

import tiepoint as tp

Job: TypeAlias = Callable[[], Any]
Cases: TypeAlias = dict[str, Callable[[Any], Job]]  # each prepares, untimed, a job on one input

LEGEND = """A cell has the time on one thread; in brackets, the gain from a second; the memory that the call
adds, if over 100 MB; and the speed on one thread as a multiple of OpenCV's, where it has the same call.
A dash stands for a run that would take too long."""


def _sift(image: np.ndarray) -> Any:
    return cv2.SIFT_create(8000).detectAndCompute(image, None)


def _opencv_pair(p: Pictures) -> Any:
    (ka, da), (kb, db) = (_sift(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)) for file in p.files)
    kept = [m for m, rival in cv2.BFMatcher().knnMatch(da, db, k=2) if m.distance < 0.8 * rival.distance]
    a, b = np.array([ka[m.queryIdx].pt for m in kept]), np.array([kb[m.trainIdx].pt for m in kept])
    return cv2.findHomography(a, b, cv2.USAC_MAGSAC)


def _drained(call: Callable[..., Any], *args: Any) -> Job:
    return lambda: deque(call(*args), 0)


def _entries(read: Callable[..., tuple[Mapping, ...]], *paths: Path) -> Job:
    return _drained(lambda: (entry for mapping in read(*paths) for entry in mapping.values()))


def _hloc(a: Album) -> list[Path]:
    folder = a.written(tp.write_hloc, a.store)
    return [folder / "features.h5", folder / "matches.h5"]


def _rerun(a: Album, call: Callable[..., Any], **options: Any) -> Job:
    return partial(call, a.views, store=a.store.path, **options)


PICTURES: Cases = {
    "read_image": lambda p: partial(tp.read_image, p.files[0]),
    "detect": lambda p: partial(tp.detect, p.a),
    "describe": lambda p: partial(tp.describe, p.a, tp.detect(p.a)),
    "extract": lambda p: partial(tp.extract, p.a),
    "extract 200,000": lambda p: partial(tp.extract, p.a, max_features=200_000),
    "gist": lambda p: partial(tp.gist, p.a),
    "match": lambda p: partial(tp.match, *p.files),
    "flow": lambda p: partial(tp.flow, p.a, p.right),
    "warp": lambda p: partial(tp.warp, p.a, p.matrix, p.shape),
    "align": lambda p: partial(tp.align, p.a, p.b),
    "rectify": lambda p: partial(tp.rectify, p.a, corners=p.corners),
    "rectify stereo": lambda p: partial(tp.rectify, p.a, p.right),
    "stitch": lambda p: partial(tp.stitch, [p.a, p.b]),
    "draw_matches": lambda p: partial(tp.draw_matches, p.a, p.b, tp.match(p.a, p.b)),
    "draw_keypoints": lambda p: partial(tp.draw_keypoints, p.a, tp.detect(p.a)),
}
POINTS: Cases = {
    "match_descriptors": lambda p: partial(tp.match_descriptors, *p.features),
    "match features": lambda p: partial(tp.match, *p.features),
    "estimate homography": lambda p: partial(tp.estimate, p.a, p.flat, model="homography"),
    "estimate fundamental": lambda p: partial(tp.estimate, p.a, p.b, model="fundamental"),
    "estimate essential": lambda p: partial(tp.estimate, p.a, p.b, cameras=(K, K)),
    "locate": lambda p: partial(tp.locate, p.b, p.space, K),
    "triangulate": lambda p: partial(tp.triangulate, tp.estimate(p.a, p.true[0], cameras=(K, K)), (K, K)),
    "error_bars": lambda p: partial(tp.error_bars, tp.estimate(p.a, p.true[1], model="homography"), p.a),
    "scale_and_rotation": lambda p: partial(tp.scale_and_rotation, p.log_polar, p.log_polar),
    "draw_model": lambda p: partial(tp.draw_model, p.model),
    "to_opencv": lambda p: partial(tp.to_opencv, p.features[0]),
    "from_opencv": lambda p: partial(tp.from_opencv, *tp.to_opencv(p.features[0])),
    "matches_from_opencv": lambda p: partial(tp.matches_from_opencv, tp.to_opencv(p.matches)),
    "to_kornia": lambda p: partial(tp.to_kornia, p.features[0]),
    "from_kornia": lambda p: partial(tp.from_kornia, *tp.to_kornia(p.features[0])),
    **{
        f"save {end}": lambda p, end=end: partial(tp.save, p.features[0], p.new(end))
        for end in (".npz", ".csv", ".json", ".key")
    },
    **{
        f"load {end}": lambda p, end=end: partial(tp.load, p.written(tp.save, p.features[0], end))
        for end in (".npz", ".key")
    },
}
ALBUMS: Cases = {
    "extract_many": lambda a: _drained(tp.extract_many, a.files),
    "match_pairs": lambda a: _drained(tp.match_pairs, list(map(a.store.features, range(a.size))), a.pairs),
    "align_all": lambda a: _drained(tp.align_all, [a.strip[1]] * a.size, a.strip[0]),
    "stitch many": lambda a: partial(tp.stitch, a.strip),
    "match_all": lambda a: lambda: tp.match_all(a.views, store=a.new(".db")),
    "match_all again": lambda a: _rerun(a, tp.match_all),
    "reconstruct matched": lambda a: _rerun(
        a, tp.reconstruct, output=a.new(), camera=a.camera, overwrite=True
    ),
    "search": lambda a: partial(tp.search, a.strip[1], store=a.store.path),
    "draw_hits": lambda a: partial(tp.draw_hits, a.strip[1], tp.search(a.strip[1], store=a.store)),
    "write_tracks": lambda a: partial(a.written, tp.write_tracks, a.store, ".csv"),
    "write_colmap": lambda a: partial(a.written, tp.write_colmap, a.store, ".db"),
    "read_colmap": lambda a: _entries(tp.read_colmap, a.written(tp.write_colmap, a.store, ".db")),
    "write_hloc": lambda a: partial(a.written, tp.write_hloc, a.store),
    "read_hloc": lambda a: _entries(tp.read_hloc, *_hloc(a)),
    "evaluate": lambda a: partial(tp.evaluate, a.views, pairs=a.listed),
    # The budget of training is the caller's, so this times what comes on top of it.
    "train": lambda a: (
        lambda: tp.train("tienet", a.views, a.new(".safetensors"), minutes=1e-3, scenes=a.size)
    ),
}
PICTURE_COMMANDS: Cases = {
    "tiepoint features": lambda p: p.command("features", p.files[0], output=".npz"),
    "tiepoint match": lambda p: p.command("match", *p.files, output=".html"),
    "tiepoint align": lambda p: p.command("align", *p.files, output=".jpg"),
    "tiepoint rectify": lambda p: p.command(
        "rectify", p.files[0], "--corners", ",".join(map(str, p.corners.flat)), output=".jpg"
    ),
    "tiepoint stitch": lambda p: p.command("stitch", *p.files, output=".jpg"),
}
ALBUM_COMMANDS: Cases = {
    "tiepoint match-all": lambda a: a.command("match-all", a.views, store=".db", output=".csv"),
    "tiepoint search": lambda a: a.command("search", a.strip[1], "--store", a.store.path, output=".jpg"),
    "tiepoint reconstruct": lambda a: a.command("reconstruct", a.views, "--camera", a.cameras, output=""),
    "tiepoint evaluate": lambda a: a.command("evaluate", a.views, "--pairs", a.listed, output=".csv"),
    "tiepoint train": lambda a: a.command(
        "train", "tienet", a.views, "--minutes=0.001", f"--scenes={a.size}", output=".safetensors"
    ),
}
FIXED: Cases = {
    "methods": lambda _: tp.methods,
    "tiepoint methods": lambda x: x.command("methods"),
    "tiepoint demo": lambda x: x.command("demo", output=".html"),
}
PEERS: Cases = {
    "read_image": lambda p: partial(cv2.imread, p.files[0]),
    "extract": lambda p: partial(_sift, p.a),
    "match": lambda p: partial(_opencv_pair, p),
    "warp": lambda p: partial(cv2.warpPerspective, p.a, p.matrix, p.shape[::-1], flags=cv2.INTER_CUBIC),
    "estimate homography": lambda p: partial(cv2.findHomography, p.a, p.flat, cv2.USAC_MAGSAC),
    "estimate fundamental": lambda p: partial(
        cv2.findFundamentalMat, p.a, p.b, cv2.USAC_MAGSAC, 1, 0.999, 10000
    ),
    "estimate essential": lambda p: partial(cv2.findEssentialMat, p.a, p.b, K, cv2.USAC_MAGSAC),
    "locate": lambda p: partial(cv2.solvePnPRansac, p.space, p.b, K, None, flags=cv2.USAC_MAGSAC),
}
# A command is a thin layer over a call, so it needs fewer sizes.
TABLES: list[tuple[str, type[Input], tuple[int, ...], Cases]] = [
    ("Pixels", Pictures, (10_000, 300_000, 3_000_000, 12_000_000, 50_000_000), PICTURES),
    ("Features or matches", Points, (10, 200, 2_000, 20_000, 200_000), POINTS),
    ("Views", Album, (3, 10, 30, 100), ALBUMS),
    ("Pixels", Pictures, (10_000, 3_000_000, 50_000_000), PICTURE_COMMANDS),
    ("Views", Album, (3, 10), ALBUM_COMMANDS),
    ("Calls", Input, (1,), FIXED),
]
LIMITS = {"flow": 25_000_000}  # beyond these a refusal is quick, however slow the size before


def _best(job: Job, threads: int) -> float:
    """Seconds: the best of as many runs as fit in a fifth of one."""
    tp.set_threads(threads)
    times: list[float] = []
    while sum(times) < 0.2 and len(times) < 9:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _timed(job: Job) -> tuple[float, str]:
    """The seconds on one thread, and the cell."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
    memory, used = _megabytes("VmRSS"), sum(os.times()[:4])
    two = _best(job, 2)
    was_serial = two > 1 and sum(os.times()[:4]) - used < 1.03 * two  # so one thread would take as long
    one = two if was_serial else _best(job, 1)
    cell = f"{one:.1f} s" if one >= 1 else f"{1000 * max(one, 1e-4):.{int(one < 0.01)}f} ms"
    memory = _megabytes("VmHWM") - memory
    return one, f"{cell} ({one / two:.1f})" + (f", {memory:,.0f} MB" if memory >= 100 else "")


def _predicted(times: dict[int, float], size: int) -> float:
    """Seconds, by the power law through the last two sizes."""
    if len(times) < 2:
        return 0
    (small, quick), (large, slow) = list(times.items())[-2:]
    return slow * (size / large) ** max(math.log(slow / quick, large / small), 0)


def row(name: str, prepare: Callable[[Any], Job], least: Input, inputs: list[Input], patience: float) -> None:
    prepare(least)()  # imports, and loads the kernels
    cells, ours, theirs = [], dict[int, float](), dict[int, float]()
    for each in inputs:
        cell = "–"
        if _predicted(ours, each.size) <= patience or each.size > LIMITS.get(name, math.inf):
            try:
                tp.set_threads(2)
                ours[each.size], cell = _timed(prepare(each))
            except tp.TiepointError:
                if each.size <= LIMITS.get(name, math.inf):
                    raise
                cell = "over the limit"
        if name in PEERS and each.size in ours and _predicted(theirs, each.size) <= patience:
            theirs[each.size] = _best(PEERS[name](each), 1)
            cell += f", {theirs[each.size] / ours[each.size]:#.2g}".rstrip(".") + "×"
        cells.append(cell)
    print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("cases", nargs="*", help="the names of rows; by default all")
    parser.add_argument("--sizes", default=":", help="a slice of each table's columns, such as :2")
    parser.add_argument("--patience", type=float, default=15, help="skips what would take longer")
    args = parser.parse_args()
    if unknown := set(args.cases).difference(*(cases for *_, cases in TABLES)):
        parser.error(f"there is no row {', '.join(unknown)}")
    columns = slice(*(int(end) if end else None for end in args.sizes.split(":")))
    cv2.setNumThreads(1)
    print(LEGEND, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        made = cache(lambda kind, size: kind(args.photos, Path(tempfile.mkdtemp(dir=folder)), size))
        tp.match(*made(Pictures, 300_000).files)  # every row inherits a Numba that has started
        for title, kind, sizes, cases in TABLES:
            names = [name for name in cases if name in args.cases or not args.cases]
            if inputs := [made(kind, size) for size in sizes[columns] if names]:
                print(f"\n| {title} | {' | '.join(f'{x.size:,}' for x in inputs)} |")
                print(f"|---{'|---:' * len(inputs)}|", flush=True)
                for name in names:
                    job = partial(row, name, cases[name], made(kind, sizes[0]), inputs, args.patience)
                    (process := multiprocessing.get_context("fork").Process(target=job)).start()
                    process.join()
                    if process.exitcode:
                        print(f"| `{name}` | FAILED |", flush=True)


if __name__ == "__main__":
    main()
