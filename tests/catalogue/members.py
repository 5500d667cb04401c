"""What the suite over the whole catalogue shares. A new entry joins it with no change here."""

import contextlib
import functools

import cv2
import numpy as np
import skimage.data
from scenes import about_centre, photograph, transfer, turn

import tiepoint as tp
from tiepoint.catalogue.entries import SHORTHANDS
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.pipeline.extract import describe_keypoints, select_keypoints
from tiepoint.pipeline.method import resolve_method

ALL = tp.methods()
COUNT = 150
# The only descriptors that may refuse a detector, with those that they take. They need more than frames.
BOUND = {"contour-sift": ["mser", "mscr"]}
IMAGE = cv2.resize(skimage.data.astronaut()[:448], (256, 224), interpolation=cv2.INTER_AREA)
SIZE = IMAGE.shape[1::-1]
_random = np.random.default_rng(0)
ODD_IMAGES = {
    "one pixel": np.zeros((1, 1), np.uint8),
    "one row": _random.integers(0, 256, (1, 70), np.uint8),
    "one column": _random.integers(0, 256, (70, 1, 3), np.uint8),
    "tiny": _random.integers(0, 256, (9, 7), np.uint8),
    "flat": np.full((40, 50), 90, np.uint8),
    "wide range": _random.normal(0, 1e6, (45, 37)),
}


def plain(role):
    """The names of a role that need no PyTorch."""
    return [name for name, entry in role.items() if not entry.extra]


def claims(role):
    """Each name of a role with each invariance that it claims."""
    return [(name, word) for name, entry in role.items() for word in entry.invariant]


@functools.cache
def view(change="none"):
    """The image's scale space after a change, and the matrix that takes the image there."""
    pixels, matrix = IMAGE, np.eye(3)
    # The zoom and the tilt are beyond what frames of one size, or round ones, could be mistaken for.
    linear = {"rotation": turn(50), "scale": 0.6 * np.eye(2), "affine": np.diag([2.5**0.5, 2.5**-0.5])}
    linear["slight"] = 0.95 * turn(5)
    if change in linear:
        pixels = photograph(IMAGE, matrix := about_centre(IMAGE, linear[change]), 2)
    elif change in ("quarter", "half"):
        pixels = np.rot90(IMAGE, -1 if change == "quarter" else 2)
        matrix[:2, :2] = turn(90 if change == "quarter" else 180).round()
        matrix[:2, 2] = np.subtract(pixels.shape[1::-1], 1) / 2 - matrix[:2, :2] @ np.subtract(SIZE, 1) / 2
    elif change != "none":
        pixels = {"light": 0.6 * IMAGE + 60, "monotonic": 255 * (IMAGE / 255) ** 0.5}[change]
    return PreparedImage(tp.Image(np.ascontiguousarray(pixels.clip(0, 255).round(), np.uint8))), matrix


@functools.cache
def detected(detector, change="none"):
    return select_keypoints(view(change)[0], resolve_method(detector), COUNT, None)


def partners(descriptor):
    """The detectors that a descriptor must accept: its own first, and otherwise DoG."""
    return BOUND.get(descriptor) or list(dict.fromkeys([SHORTHANDS.get(descriptor, "dog"), *ALL.detectors]))


def method_of(descriptor):
    return resolve_method(f"{partners(descriptor)[0]}+{descriptor}")


@functools.cache
def features_for(matcher):
    """Of the image and its slight change, by the first descriptor that the matcher accepts."""
    images = view()[0], view("slight")[0]
    for name in sorted(ALL.descriptors, key=lambda name: name not in matcher):  # one in its name first
        a, b = (
            describe_keypoints(space, detected(partners(name)[0], change)[:100], method_of(name).descriptor)
            for space, change in zip(images, ("none", "slight"), strict=True)
        )
        with contextlib.suppress(tp.TiepointError):
            ALL.matchers[matcher]().match(a[:3], b[:3], ratio=1, mutual=True, images=images)
            return a, b
    raise AssertionError(f"{matcher} accepts no descriptor")


def right(a, b, matches):
    """Which matches of the image and its slight change are right."""
    i, j = matches.indices.T
    return np.linalg.norm(transfer(view("slight")[1], a.keypoints.xy[i]) - b.keypoints.xy[j], axis=1) < 3


def hostile_keypoints():
    """Outside the image, on its rim, and with huge, tiny, mirrored, thin and singular frames."""
    places = [(0, 0), (255, 223), (-0.5, 100), (-300, 40), (100, 1e4), (3e8, -3e8), (120, 100)]
    shapes = [np.eye(2) * scale for scale in (2, 0, 1e-20, 1e-3, 500, 1e7, 1e18)]
    shapes += [[[3, 0], [0, -3]], [[200, 0], [0, 0.01]], [[2, 2], [2, 2]]]
    xy, frames = np.repeat(places, len(shapes), 0), np.tile(shapes, (len(places), 1, 1))
    return tp.Keypoints(xy, frames, np.ones(len(xy)))


def same_keypoints(a, b):
    return all(np.array_equal(getattr(a, key), getattr(b, key)) for key in ("xy", "frames", "scores"))
