"""tiepoint's speed on a GPU, beside kornia-rs if that is installed, and its agreement with the CPU.

    python benchmarks/gpu.py [IMAGE] [--features N]

Without a file it uses 1024 × 768 pixels of scikit-image's photographs. Every time is the median of whole
calls on the host's clock, with the device idle before and after, and includes all that Python does.
"""

import argparse
import importlib.util
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.compute.threads import thread_count
from tiepoint.pipeline.devices import open_gpu

METHODS = "sift", "rootsift", "dog+tienet"
FRAMES, SETS, DESCRIPTORS = 64, 12, 8192


def milliseconds(call: Callable[[], object], repeats: int = 200) -> float:
    times = []
    for _ in range(3 + repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[3:])


def show(case: str, time_taken: float, note: str = "") -> None:
    print(f"{case:<52}{time_taken:8.3f} ms  {note}", flush=True)


def mosaic() -> np.ndarray:
    astronaut = np.asarray(Image.fromarray(skimage.data.astronaut()).convert("L"))
    return np.block([[astronaut, skimage.data.camera()], [skimage.data.gravel(), skimage.data.brick()]])[:768]


def extraction(grey: np.ndarray, count: int) -> float:
    """Returns SIFT's time."""
    # Successive calls get different images, as from a camera.
    images = [np.ascontiguousarray(view) for view in (grey, grey[::-1], grey[:, ::-1], grey[::-1, ::-1])]
    tensors, times = [torch.tensor(image, device="cuda") for image in images], {}
    for method in METHODS:
        options = {"method": method, "max_features": count, "device": "cuda"}

        def on_device(frames: itertools.cycle = itertools.cycle(tensors), options: dict = options) -> object:  # noqa: B008
            return tp.extract(next(frames), **options)

        def as_floats(frame: torch.Tensor = tensors[0] / 255, options: dict = options) -> object:
            return tp.extract(frame, **options)

        def through_host(options: dict = options) -> object:
            features = tp.extract(grey, **options)
            return features.keypoints, features.descriptors

        def stream(options: dict = options) -> object:
            return list(tp.extract_many(tensors * (FRAMES // len(tensors)), **options))

        times[method] = milliseconds(on_device)
        show(f"{method}, on the device", times[method], f"{len(tp.extract(grey, **options))} features")
        show(f"{method}, on the device, a frame of {FRAMES}", milliseconds(stream, 10) / FRAMES)
        show(f"{method}, on the device, float32", milliseconds(as_floats))
        show(f"{method}, from and to the host", milliseconds(through_host))
    return times["sift"]


def kornia(grey: np.ndarray, count: int, ours: float) -> None:
    import kornia_rs

    image = kornia_rs.image.Image.from_numpy(grey.astype(np.float32)[..., None]).to_cuda()
    for doubled, fast, contrast in itertools.product((True, False), (False, True), (0.04, 0.003)):
        sift = kornia_rs.imgproc.Sift(
            count,
            contrast_threshold=contrast,
            max_keypoints=8 * count,
            upsample=doubled,
            fast_descriptor=fast,
        )
        theirs = milliseconds(partial(sift.detect_and_compute, image), 30)
        mode = f"{'doubled' if doubled else 'undoubled'}, {'approximate' if fast else 'exact'}, {contrast}"
        found = len(sift.detect_and_compute(image)[0])
        show(f"kornia-rs, {mode}", theirs, f"{found} features; {theirs / ours:.1f} × sift's time")


def matching(grey: np.ndarray) -> None:
    """Every pair of some shifted views, which have far more matches than most pairs of a collection."""
    views = [np.roll(grey, (7 * k, 11 * k), (0, 1)) for k in range(SETS)]
    sets = list(tp.extract_many(views, max_features=DESCRIPTORS, device="cuda"))
    pairs = list(itertools.permutations(range(SETS), 2))[:128]
    size, gpu = f"{min(map(len, sets))}² both ways", open_gpu("cuda")
    for name, matcher in ("", tp.Nearest()), (", rivals apart", tp.Nearest(separation=10)):
        batch = [(sets[a], sets[b]) for a, b in pairs[:64]]
        search = partial(gpu.matcher(matcher).search, batch, ratio=sets[0].ratio, mutual=True)
        show(f"{size}{name}, on the device, a pair of 64", milliseconds(search, 20) / 64)

        def stream(matcher: tp.Nearest = matcher) -> int:
            return sum(map(len, tp.match_pairs(sets, pairs * 4, matcher=matcher, device="cuda")))

        note = f"{stream() // 512} matches"
        show(f"{size}{name}, to the host, a pair of 512", milliseconds(stream, 5) / 512, note)
    show(
        f"{size}, one pair, to the host",
        milliseconds(partial(tp.match_descriptors, *sets[:2], device="cuda")),
    )


def at_scale(grey: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(grey).convert("RGB").save(path := Path(folder, "image.jpg"), quality=92)
        taken = milliseconds(lambda: list(tp.extract_many([path] * 256, device="cuda")), 3) / 256
    show(f"dog+tienet, a JPEG file of 256, {thread_count()} threads", taken)
    large = torch.tensor(grey, device="cuda").tile(-(-10_000 // grey.shape[0]), -(-10_000 // grey.shape[1]))
    large = large[:10_000, :10_000].contiguous()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    taken = milliseconds(partial(tp.extract, large, device="cuda"), 5)
    show("dog+tienet, 100 megapixels", taken, f"{(torch.cuda.max_memory_allocated() - before) / 1e9:.1f} GB")


def agreement(grey: np.ndarray, count: int) -> None:
    for method in METHODS:
        ours, theirs = (tp.extract(grey, method, max_features=count, device=name) for name in ("cuda", "cpu"))
        a, b = (np.c_[side.keypoints.xy, side.keypoints.frames[:, :, 0]] for side in (ours, theirs))
        distances, rows = KDTree(b).query(a)
        same = distances < 0.02 * ours.keypoints.scales
        errors = abs(ours.descriptors[same].astype(int) - theirs.descriptors[rows[same]]).max(1)
        print(
            f"{method} against the CPU: {same.mean():.2%} of frames within 0.02 σ,"
            f" {np.mean(np.diff(rows) == 1):.2%} after the same neighbour;"
            f" {np.mean(errors == 0):.2%} of descriptors equal, {np.mean(errors <= 3):.2%} within 3"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image", nargs="?")
    parser.add_argument("--features", type=int, default=6000)
    arguments = parser.parse_args()
    try:
        open_gpu("cuda")
    except tp.TiepointError as error:
        parser.exit(2, f"{error}\n")
    grey = np.asarray(Image.open(arguments.image).convert("L")) if arguments.image else mosaic()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {grey.shape[1]} × {grey.shape[0]}")
    sift = extraction(grey, arguments.features)
    matching(grey)
    at_scale(grey)
    agreement(grey, arguments.features)
    if importlib.util.find_spec("kornia_rs"):
        kornia(grey, arguments.features, sift)


if __name__ == "__main__":
    main()
