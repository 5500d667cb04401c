"""What the benchmarks share: timing, and figures that are kept on disk until a method changes."""

import ctypes
import hashlib
import multiprocessing
import os
import pickle
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import platformdirs
import skimage.data

import tiepoint as tp
from tiepoint.core.files import replacing

CACHE = platformdirs.user_cache_path("tiepoint-benchmarks")
PROBE = skimage.data.astronaut()[40:200, 140:300]


def one_thread() -> None:
    """For this process, and for the libraries that it has yet to load."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    tp.set_threads(1)
    cv2.setNumThreads(1)


def keep_freed_pages() -> None:
    """Otherwise OpenCV's SIFT and others would fault their memory in on each call."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def milliseconds(*calls: Callable[[], object], seconds: float = 0.5) -> list[float]:
    """The least processor time of each. They take turns, each until it has had `seconds` or 20 runs."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(20):
        for call, own in zip(calls, times, strict=True):
            if sum(own) < seconds:
                start = time.process_time()
                call()
                own.append(time.process_time() - start)
    return [1e3 * min(own) for own in times]


def behaviour(features: tp.Features) -> tuple:
    """Of a method's features for `PROBE`, what a change to the method would change."""
    keypoints = features.keypoints
    arrays = keypoints.xy, keypoints.frames, features.descriptors
    return features.ratio, *(np.ascontiguousarray(array).tobytes() for array in arrays)


def kept(cache: Path, key: tuple, measure: Callable[[], Any], *, again: bool = False) -> Any:
    """What `measure` gave for this key before, or gives now."""
    path = cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.pickle"
    if again or not path.exists():
        result = measure()
        cache.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            pickle.dump(result, file)
    return pickle.loads(path.read_bytes())


def in_parallel(function: Callable[[Any], Any], items: Sequence[Any], jobs: int) -> Iterator[Any]:
    """In order, on so many processes of one thread."""
    if jobs == 1:
        yield from map(function, items)
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), one_thread) as pool:
        yield from pool.map(function, items)
