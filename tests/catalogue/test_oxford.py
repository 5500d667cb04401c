"""Every method solves the first pair of each Oxford sequence that lies within its invariances."""

import functools

import cv2
import numba
import numpy as np
import pytest
from catalogue.members import ALL, method_of, partners
from scenes import transfer

import tiepoint as tp
from tiepoint.evaluation.metrics.planar import homography_error
from tiepoint.evaluation.metrics.truth import Plane
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.pipeline.extract import describe_keypoints, select_keypoints
from tiepoint.pipeline.method import resolve_method

pytestmark = pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="slow, and reaches no other kernel")
NEEDS = dict.fromkeys(("bikes", "trees", "leuven", "ubc", "wall"), ())
NEEDS |= {"graf": ("rotation",), "boat": ("rotation",), "bark": ("rotation", "scale")}
CASES = [
    (sequence, name)
    for sequence, needs in NEEDS.items()
    for name, entry in ALL.descriptors.items()
    if set(needs) <= set(entry.invariant)
]


@functools.lru_cache(2)
def pair(folder, halved):
    """The two scale spaces, and the truth."""
    images, matrix = (
        [tp.read_image(folder / f"img{n}.png").pixels for n in (1, 2)],
        np.loadtxt(folder / "H1to2p"),
    )
    if halved:
        images = [
            cv2.resize(image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2], None, fx=0.5, fy=0.5)
            for image in images
        ]
        half = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])
        matrix = half @ matrix @ np.linalg.inv(half)
    a, b = (PreparedImage(tp.Image(image)) for image in images)
    return (a, b), Plane(matrix, a.size, b.size)


@functools.lru_cache(16)
def keypoints(space, detector, count):
    return select_keypoints(space, resolve_method(detector), count, None)


@pytest.mark.parametrize(("sequence", "name"), CASES)
def test_the_first_pair_is_solved(shared, sequence, name):
    """To within 10 pixels at the corners. Networks that need PyTorch see the images at half their size."""
    halved = bool(ALL.descriptors[name].extra)
    spaces, plane = pair(shared / "eval/oxford" / sequence, halved)
    a, b = (
        describe_keypoints(
            space, keypoints(space, partners(name)[0], 200 if halved else 500), method_of(name).descriptor
        )
        for space in spaces
    )
    assert homography_error(a.keypoints, b.keypoints, tp.match_descriptors(a, b), plane) < (
        5 if halved else 10
    )


def solved(shared, sequence, method, **options):
    """Whether `match` comes within 5 pixels on the halved pair, from 400 features an image."""
    spaces, plane = pair(shared / "eval/oxford" / sequence, True)
    descriptor = resolve_method(method).descriptor
    a, b = (describe_keypoints(space, keypoints(space, method, 400), descriptor) for space in spaces)
    found = tp.match(a, b, model="homography", **options)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * a.size
    misses = found and transfer(found.matrix, corners) - transfer(plane.b_from_a, corners)
    return bool(found) and np.hypot(*misses.T).mean() < 5


@pytest.mark.parametrize("sequence", NEEDS)
def test_every_detector_and_learned_stage_solves_it_too(shared, sequence):
    needs = set(NEEDS[sequence])
    cases = [f"{name}+tienet" for name, entry in ALL.detectors.items() if needs <= set(entry.invariant)]
    failed = [method for method in cases if not solved(shared, sequence, method)]
    stages = [
        {"matcher": "superglue"},
        {"matcher": "lightglue"},
        {"filters": "pointcn"},
        {"filters": "oanet"},
    ]
    failed += [stage for stage in stages if not solved(shared, sequence, "dog+tienet", **stage)]
    assert not failed and (needs or solved(shared, sequence, "superpoint", matcher="superglue"))
