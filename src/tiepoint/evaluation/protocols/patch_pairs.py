"""Patch verification on real pairs: keypoints found in two photographs, and paired by a true homography."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.core.image import ImageLike
from tiepoint.core.keypoints import Keypoints
from tiepoint.detectors.dog import Dog
from tiepoint.evaluation.metrics.curves import fpr95
from tiepoint.evaluation.metrics.truth import corresponding, relative_angles
from tiepoint.formats.image.opening import as_image
from tiepoint.geometry.transfer import transfer_keypoints
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.running import inference
from tiepoint.networks.runtime.trained import TrainedNetwork
from tiepoint.pipeline.extract import select_keypoints
from tiepoint.pipeline.method import resolve, resolve_detection

_KEYPOINTS = 2000  # of an image
APART = 10.0  # pixels between the two ends of a non-match


@dataclass(frozen=True, eq=False)
class PatchPairs:
    """Row i of `a` matches row i of `b`, and does not match row `others[i]`."""

    spaces: tuple[PreparedImage, PreparedImage]
    a: Keypoints
    b: Keypoints
    others: np.ndarray
    a_from_b: np.ndarray


def cut_pairs(
    image_a: ImageLike, image_b: ImageLike, homography: np.ndarray, *, count: int = 200, oriented: bool = True
) -> PatchPairs:
    """Up to `count` random pairs of DoG keypoints that the homography from a to b shows to be the same.

    Unless `oriented`, they are upright and paired whatever their angle, for a refiner to work on.
    """
    spaces = PreparedImage(as_image(image_a)), PreparedImage(as_image(image_b))
    method = resolve_detection(Dog(upright=not oriented))
    a, b = (select_keypoints(space, method, _KEYPOINTS, None) for space in spaces)
    random, a_from_b = np.random.default_rng(0), np.linalg.inv(homography)
    i, j = random.permutation(corresponding(a, transfer_keypoints(b, a_from_b), oriented=oriented))[:count].T
    apart = np.linalg.norm(a.xy[i, None] - a.xy[i], axis=2) > APART
    if not (len(i) and apart.any(1).all()):
        return PatchPairs(spaces, a[:0], b[:0], i[:0], a_from_b)
    return PatchPairs(spaces, a[i], b[j], (random.random(apart.shape) * apart).argmax(1), a_from_b)


def false_positive_rate(method: Any, pairs: Sequence[PatchPairs]) -> float:
    """`fpr95` of a descriptor, or of a `TrainedNetwork` that scores pairs, over all the pairs."""
    scores = [pair_scores(method, p.spaces, p.a, p.b, [slice(None), p.others]) for p in pairs if len(p.a)]
    return fpr95(*np.hstack(scores))


def frame_errors(refiners: Sequence[Any], pairs: Sequence[PatchPairs]) -> tuple[np.ndarray, np.ndarray]:
    """The errors between the two frames of each pair, after refiners that keep every keypoint.

    Returns:
        The angle between them in radians, and the ratio of the axes of what is left of the tilt.
    """
    angles, tilts = [], []
    for part in pairs:
        a, b = part.a, part.b
        for refiner in (resolve("refiner", refiner) for refiner in refiners):
            a, b = refiner.refine(part.spaces[0], a), refiner.refine(part.spaces[1], b)
        frames = transfer_keypoints(b, part.a_from_b).frames
        angles.append(np.abs(relative_angles(a.frames, frames)))
        tilts.append(np.divide(*np.linalg.svd(np.linalg.solve(a.frames, frames), compute_uv=False).T))
    return np.concatenate(angles), np.concatenate(tilts)


def pair_scores(
    method: Any, spaces: Sequence[PreparedImage], a: Keypoints, b: Keypoints, orders: Sequence[Any]
) -> np.ndarray:
    """The similarity of each of `a` and its partner in `b[order]`, as a row for each order."""
    sides = zip(spaces, (a, b), strict=True)
    if isinstance(method, TrainedNetwork):
        with inference():
            first, second = (method.embed(*side) for side in sides)
            return np.stack([method.network.score(first, second[order]).numpy() for order in orders])
    descriptor = resolve("descriptor", method)
    first, second = (descriptor.describe(*side) for side in sides)
    return np.stack([likeness(first, second[order], descriptor.metric) for order in orders])


def likeness(a: np.ndarray, b: np.ndarray, metric: str) -> np.ndarray:
    """Minus the squared or Hamming distance of each row of `a` from that of `b`."""
    if metric == "hamming":
        return -np.bitwise_count(a ^ b).sum(1, dtype=np.float32)
    return -np.square(a.astype(np.float32) - b).sum(1)
