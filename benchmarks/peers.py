"""Each method beside the same method in another library: speed, and accuracy where OpenCV has it.

    python benchmarks/peers.py DATA [NAME ...] [--only speed|accuracy]

DATA holds the folders oxford and hpatches. Speed is for oxford/graf/img1, on one thread, with as many
keypoints as the peer finds. Accuracy is the corner AUC@5 px of all planar pairs, over three seeds. There,
both sides keep their best 2,000 features at most, and no more than the other has. They share our matcher,
ratio and estimator; a detector alone also gets our orientation and RootSIFT on both sides.

Two peers are at a disadvantage in accuracy: OpenCV's DAISY ignores its keypoints' size, and its regions have
no score to choose by, so it keeps them all.
"""

import argparse
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import skimage.feature
from comparing import CACHE, PROBE, behaviour, in_parallel, keep_freed_pages, kept, milliseconds, one_thread

import tiepoint as tp
from tiepoint.detectors.blocks.regions import ellipses
from tiepoint.evaluation.datasets.layouts import read_scenes, recognise
from tiepoint.evaluation.metrics.curves import auc
from tiepoint.evaluation.metrics.planar import homography_error
from tiepoint.evaluation.results.tables import as_markdown, as_text
from tiepoint.imaging.sampler import Grid, sample
from tiepoint.imaging.scale_space import PreparedImage

COUNT = 2000
ALL, X = tp.methods(), cv2.xfeatures2d
ORIENTATION = tp.Orientation(second=1)
Call = Callable[[], object]


def grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def colour(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def upright(detector: str) -> Any:
    return ALL.detectors[detector](upright=True)


@dataclass(frozen=True)
class OpenCV:
    """Our chain, and the makers of OpenCV's detector and descriptor.

    Attributes:
        descriptor: `None` for a detector alone, or `True` if the detector describes too.
        span: how many σ the size of its keypoints is.
        regions: for accuracy, its regions keep their ellipses, which its keypoints would lose. They have no
            score and many near twins, so it keeps them all, and both sides' ratio test skips close rivals.
    """

    peer: str
    ours: Callable[[], list[Any]]
    detector: Callable[[], Any]
    descriptor: Any = None
    span: float = 2.0
    regions: bool = False
    pixels: Callable[[np.ndarray], np.ndarray] = grey
    target = 2

    def theirs(self) -> Callable[[np.ndarray], tuple]:
        detector = self.detector()
        if self.descriptor is None:
            return lambda image: (detector.detect(image),)
        if self.descriptor is True:
            return lambda image: detector.detectAndCompute(image, None)
        descriptor = self.descriptor()
        return lambda image: descriptor.compute(image, detector.detect(image))

    def calls(self, image: np.ndarray) -> tuple[Call, Call]:
        theirs = partial(self.theirs(), image := self.pixels(image))
        run = tp.extract if self.descriptor else tp.detect
        return partial(run, image, self.ours(), max_features=len(theirs()[0])), theirs

    def our_features(self, image: np.ndarray, count: int) -> tp.Features:
        chain = self.ours() if self.descriptor else [*self.ours(), ORIENTATION, "rootsift"]
        return tp.extract(image, chain, max_features=max(count, 1))

    def their_findings(self, image: np.ndarray) -> tp.Keypoints | tp.Features:
        """Best first."""
        if self.regions:
            lists = (np.float64(points).T for points in self.detector().detectRegions(image)[0])
            moments = [(len(x), x.sum(), y.sum(), x @ x, x @ y, y @ y) for x, y in lists]
            xy, frames, _ = ellipses(np.reshape(moments, (-1, 6)))
            return tp.Keypoints(xy, frames, np.ones(len(xy)))
        found = tp.from_opencv(*self.theirs()(image), span=self.span)
        return found[np.argsort(-getattr(found, "keypoints", found).scores, kind="stable")[:COUNT]]

    def their_features(self, image: np.ndarray, found: Any) -> tp.Features:
        if self.descriptor:
            return found
        return tp.describe(image, ORIENTATION.refine(PreparedImage(tp.Image(image)), found), "rootsift")


@dataclass(frozen=True)
class Other:
    """A peer that is raced for speed alone. `calls` gives our call and theirs for a colour image."""

    peer: str
    calls: Callable[[np.ndarray], tuple[Call, Call]]
    target = 5


def detection(ours: Callable[[], Any], theirs: Callable[[np.ndarray], Any], run: Any = tp.detect) -> Callable:
    """`theirs` takes a grey image and returns a row for each keypoint."""

    def calls(image: np.ndarray) -> tuple[Call, Call]:
        call = partial(theirs, image := grey(image))
        return partial(run, image, ours(), max_features=len(call())), call

    return calls


def on_keypoints(ours: str, theirs: Callable[[np.ndarray, tp.Keypoints], Call], **options: Any) -> Callable:
    """A descriptor or a refiner on DoG's keypoints. Both sides start from the image."""

    def calls(image: np.ndarray) -> tuple[Call, Call]:
        keypoints = tp.detect(image := grey(image), upright("dog"), max_features=COUNT)
        if ours in ALL.descriptors:
            return partial(tp.describe, image, keypoints, ours), theirs(image, keypoints)
        refiner = ALL.refiners[ours](**options)
        return lambda: refiner.refine(PreparedImage(tp.Image(image)), keypoints), theirs(image, keypoints)

    return calls


def kornia(make: Callable[[Any], Any]) -> Callable[..., Any]:
    """A module of kornia.feature, as a call on an image and any keypoints. Its weights are random."""

    def prepared(image: np.ndarray, keypoints: tp.Keypoints | None = None) -> Call:
        import kornia.feature
        import torch

        module, arguments = make(kornia.feature).eval(), [torch.tensor(image / np.float32(255))[None, None]]
        if keypoints is not None:
            frames = torch.tensor(np.dstack([6 * keypoints.frames, keypoints.xy]))[None]
            arguments.insert(isinstance(module, kornia.feature.LAFDescriptor), frames)
        return torch.inference_mode()(partial(module, *arguments))

    return prepared


def kornia_detection(ours: str, make: Callable[[Any], Any]) -> Callable:
    def calls(image: np.ndarray) -> tuple[Call, Call]:
        return partial(tp.detect, grey(image), upright(ours), max_features=COUNT), kornia(make)(grey(image))

    return calls


def kornia_descriptor(name: str, make: Callable[[Any], Any]) -> Other:
    return Other("kornia", on_keypoints(name, kornia(lambda k: k.LAFDescriptor(make(k), 32))))


def mahotas_surf(image: np.ndarray) -> np.ndarray:
    from mahotas.features import surf

    return surf.surf(image, max_points=COUNT)


def skimage_lbp(image: np.ndarray, keypoints: tp.Keypoints) -> Call:
    """The codes alone, of patches that we have cut for it."""
    patches = sample(PreparedImage(tp.Image(image)).pyramid, keypoints, [Grid.square(24, 9.0)])
    stack = np.uint8(255 * patches.clip(0, 1)).reshape(-1, 24)
    return partial(skimage.feature.local_binary_pattern, stack, 8, 1, "nri_uniform")


def hessian_blobs(k: Any, **options: Any) -> Any:
    return k.ScaleSpaceDetector(COUNT, resp_module=k.BlobHessian(), **options)


SIFT = partial(cv2.SIFT_create, enable_precise_upscale=True)
FAST = cv2.FastFeatureDetector_create
RACES: dict[str, OpenCV | Other] = {
    "sift": OpenCV("SIFT", lambda: ["dog", "sift"], SIFT, True),
    "orb": OpenCV("ORB", lambda: ["orb", "orb"], partial(cv2.ORB_create, COUNT), True),
    "brisk": OpenCV("BRISK", lambda: ["brisk", "brisk"], X.BRISK_create, True),
    "akaze": OpenCV("AKAZE", lambda: ["akaze", "akaze"], X.AKAZE_create, True),
    "freak": OpenCV(
        "BRISK, FREAK", lambda: ["brisk", "symmetric-pairs", "freak"], X.BRISK_create, X.FREAK_create
    ),
    "brief": OpenCV(
        "FAST, BRIEF", lambda: [upright("fast"), "brief"], FAST, X.BriefDescriptorExtractor_create
    ),
    "daisy": OpenCV(
        "SIFT, DAISY", lambda: ["dog", "daisy"], SIFT, partial(X.DAISY_create, use_orientation=True)
    ),
    "fast": OpenCV("FAST", lambda: [upright("fast")], FAST, span=3.5),
    "harris": OpenCV(
        "GFTT, Harris",
        lambda: [upright("harris")],
        partial(cv2.GFTTDetector_create, COUNT, 1e-6, useHarrisDetector=True),
        span=1.5,
    ),
    "shi-tomasi": OpenCV(
        "GFTT", lambda: [upright("shi-tomasi")], partial(cv2.GFTTDetector_create, COUNT, 1e-3), span=1.5
    ),
    "harris-laplace": OpenCV(
        "HarrisLaplace", lambda: [upright("harris-laplace")], X.HarrisLaplaceFeatureDetector_create, span=6
    ),
    "mser": OpenCV("MSER", lambda: [upright("mser")], cv2.MSER_create, regions=True),
    "mscr": OpenCV("MSER in colour", lambda: [upright("mscr")], cv2.MSER_create, regions=True, pixels=colour),
    "surf": Other("mahotas", detection(lambda: "surf", mahotas_surf, tp.extract)),
    "log": Other(
        "scikit-image",
        detection(
            lambda: upright("log"),
            partial(
                skimage.feature.blob_log,
                max_sigma=16,
                num_sigma=13,
                log_scale=True,
                threshold=0.06,
                overlap=1,
            ),
        ),
    ),
    "lbp": Other("scikit-image", on_keypoints("lbp", skimage_lbp)),
    "hessian": Other("kornia", kornia_detection("hessian", hessian_blobs)),
    "hessian-laplace": Other("kornia", kornia_detection("hessian-laplace", hessian_blobs)),
    "hessian-affine": Other(
        "kornia",
        kornia_detection(
            "hessian-affine", lambda k: hessian_blobs(k, aff_module=k.LAFAffineShapeEstimator(19))
        ),
    ),
    "affine-shape": Other(
        "kornia, one round each",
        on_keypoints("affine-shape", kornia(lambda k: k.LAFAffineShapeEstimator(19)), rounds=1),
    ),
    "orientation": Other("kornia", on_keypoints("orientation", kornia(lambda k: k.LAFOrienter(19)))),
    "rootsift": kornia_descriptor("rootsift", lambda k: k.SIFTDescriptor(32)),
}


def speed(name: str, image: np.ndarray) -> dict[str, Any]:
    ours, theirs = RACES[name].calls(image)
    ours()  # it may have to compile
    spent, peer = milliseconds(ours, theirs, seconds=0.3)
    return {"ms": spent, "peer ms": peer, "ratio": peer / spent, "target": f"{RACES[name].target}×"}


def accuracy(data: Path, cache: Path, name: str) -> dict[str, Any]:
    if not isinstance(race := RACES[name], OpenCV):
        return {}
    sets = (read_scenes(*recognise(data / part), None, None, None, 0) for part in ("oxford", "hpatches"))
    scenes = [scene for part in sets for scene in part.values()]

    @functools.lru_cache(6)
    def both(path: Path) -> tuple[tp.Features, tp.Features]:
        image = race.pixels(tp.read_image(path).pixels)
        found = kept(
            cache, (name, path, cv2.__version__, race.regions or COUNT), partial(race.their_findings, image)
        )
        ours = race.our_features(image, len(found))
        theirs = race.their_features(image, found if race.regions else found[: len(ours)])
        return ours, replace(theirs, ratio=ours.ratio, size=ours.size)

    def measure() -> dict[str, Any]:
        errors, counts, matcher = ([], []), [], tp.Nearest(separation=10 * race.regions)
        for scene in scenes:
            for pair in scene.pairs:
                for own, a, b in zip(errors, *(both(scene.images[image]) for image in pair), strict=True):
                    matches = tp.match_descriptors(a, b, matcher=matcher)
                    given = a.keypoints, b.keypoints, matches, scene.truth(pair, a, b)
                    own.extend(homography_error(*given, seed=seed) for seed in range(3))
                counts.append(len(b))
        return {
            "features": np.mean(counts),
            "AUC@5": 100 * auc(errors[0], 5),
            "peer AUC@5": 100 * auc(errors[1], 5),
        }

    probe = behaviour(race.our_features(race.pixels(PROBE), 100))
    return kept(cache, (name, data, cv2.__version__, race.regions or COUNT, probe), measure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(RACES))
    parser.add_argument("--only", choices=["speed", "accuracy"])
    parser.add_argument("--jobs", type=int, default=2, help="processes for accuracy")
    parser.add_argument("--cache", type=Path, default=CACHE, help="keeps accuracy until a method changes")
    parser.add_argument("--markdown", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.names) - set(RACES):
        parser.error(f"no peer for {', '.join(unknown)}")
    one_thread()
    keep_freed_pages()
    rows = {
        name: {"method": name, "peer": f"OpenCV {race.peer}" if isinstance(race, OpenCV) else race.peer}
        for name, race in RACES.items()
        if name in (args.names or RACES)
    }
    if args.only != "accuracy":
        image = tp.read_image(min((args.data / "oxford/graf").glob("img1.*"))).pixels
        for name, row in rows.items():
            row |= speed(name, image)
    if args.only != "speed":
        measured = in_parallel(partial(accuracy, args.data.resolve(), args.cache), list(rows), args.jobs)
        for row, figures in zip(rows.values(), measured, strict=True):
            row |= figures
    print(as_markdown(list(rows.values())) if args.markdown else as_text(list(rows.values()), 150))
    slow = [name for name, row in rows.items() if row.get("ratio", np.inf) < RACES[name].target]
    worse = [name for name, row in rows.items() if row.get("AUC@5", 0) < row.get("peer AUC@5", 0) - 1]
    for label, names in (("Under the target for speed", slow), ("Over a point below the peer", worse)):
        if names:
            print(f"{label}: {', '.join(names)}")


if __name__ == "__main__":
    main()
