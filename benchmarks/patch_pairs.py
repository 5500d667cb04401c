"""False positives at 95% recall on real patch pairs, and the frame errors of the refiners.

    python benchmarks/patch_pairs.py DATA [METHOD...] [--inverted]

DATA holds a pairs.csv with the columns set, a, b and truth; the rows of the set "planar" are used, whose
truth is a homography. A method is a descriptor, a pair-scoring network, or refiners joined by "+".
"""

import argparse
import csv
import functools
from dataclasses import replace
from pathlib import Path

import numpy as np

import tiepoint as tp
from tiepoint.evaluation.protocols.patch_pairs import PatchPairs, cut_pairs, false_positive_rate, frame_errors
from tiepoint.formats.weights.checkpoints import is_weights_file
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.trained import load_network

CHAINS = ["orientation", "yi", "orinet", "affnet+orientation", "affnet+orinet"]


def inverted(pairs: PatchPairs) -> PatchPairs:
    """With the second image's negative, in which the detector turns every frame half round."""
    spaces = pairs.spaces[0], PreparedImage(tp.Image(1 - pairs.spaces[1].grey))
    return replace(pairs, spaces=spaces, b=replace(pairs.b, frames=-pairs.b.frames))


def role(name: str) -> str:
    catalogue = tp.methods()
    if is_weights_file(name) or name in catalogue.matchers:
        return load_network(name).role
    return "descriptor" if name in catalogue.descriptors else "refiner"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--count", type=int, default=100, help="the most matches from a pair of images")
    parser.add_argument("--inverted", action="store_true", help="invert the second image of each pair")
    args, catalogue = parser.parse_args(), tp.methods()
    with (args.data / "pairs.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["set"] == "planar"]

    @functools.lru_cache(1)
    def pairs(oriented: bool) -> list[PatchPairs]:
        paths = [[args.data / row[key] for key in ("a", "b", "truth")] for row in rows]
        cut = [cut_pairs(a, b, np.loadtxt(h), count=args.count, oriented=oriented) for a, b, h in paths]
        print(f"{sum(len(part.a) for part in cut)} matches from {len(cut)} pairs of images")
        return [inverted(part) for part in cut] if args.inverted else cut

    scorers = [name for name, entry in catalogue.matchers.items() if "weights" in entry.preset]
    for name in args.methods or [*catalogue.descriptors, *scorers, *CHAINS]:
        kind = role(name.split("+")[0])
        if kind in ("descriptor", "scorer"):
            rate = false_positive_rate(load_network(name) if kind == "scorer" else name, pairs(True))
            print(f"{name:24} FPR95 {rate:6.2%}", flush=True)
        else:
            chain = [tp.Orientation(second=1) if part == "orientation" else part for part in name.split("+")]
            angles, tilts = frame_errors(chain, pairs(False))
            shares = np.mean(angles < np.radians(20)), np.mean(tilts < 1.5)
            print(f"{name:24} within 20° {shares[0]:.1%}, tilt under 1.5 {shares[1]:.1%}", flush=True)


if __name__ == "__main__":
    main()
