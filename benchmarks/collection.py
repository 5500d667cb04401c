"""Mixes known scenes among strangers, separates them again, and searches for each of the scenes' images.

python benchmarks/collection.py SCENES STRANGERS STORE

SCENES has a subfolder for each scene. An existing STORE is resumed, so delete it to time a whole run.
"""

import argparse
import resource
import time
from collections import Counter
from pathlib import Path

import numpy as np

import tiepoint as tp
from tiepoint.cli import progress


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("scenes", "strangers", "store"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()

    start = time.perf_counter()
    with progress.shown() as show:
        store = tp.match_all([given.scenes, given.strangers], store=given.store, progress=show)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(store)
    print(
        f"{time.perf_counter() - start:.0f} s, {time.process_time():.0f} s of CPU, {usage.ru_maxrss >> 10} MB"
    )

    folders = [photo.path.parent for photo in store.photos]
    scenes = [x.name if x.resolve().is_relative_to(given.scenes.resolve()) else "strangers" for x in folders]
    for makeup, count in Counter(str(dict(Counter(scenes[i] for i in x))) for x in store.groups).items():
        print(f"{count} × {makeup}")
    print("unconnected:", dict(Counter(scenes[i] for i in store.unconnected)))

    firsts, seconds = Counter[str](), []
    for image in np.flatnonzero(np.array(scenes) != "strangers"):
        start, used = time.perf_counter(), time.process_time()
        hits = tp.search(store.photos[image].path, store=store)
        seconds.append((time.perf_counter() - start, time.process_time() - used))
        first = next((scenes[hit.image] for hit in hits if hit.image != image), "nothing")
        firsts["its own scene" if first == scenes[image] else f"{first} for {scenes[image]}"] += 1
    print("first hit besides the query itself:", dict(firsts))
    for name, values in zip(("wall", "CPU"), np.transpose(seconds[1:]), strict=True):
        print(f"a search, {name}: median {np.median(values):.2f} s, at most {values.max():.2f} s")


if __name__ == "__main__":
    main()
