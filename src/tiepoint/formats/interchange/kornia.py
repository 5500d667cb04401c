"""kornia's local affine frames.

Its matrix is our frame times the half-width of its patch in σ. The signs agree, although kornia counts the
angle the other way. Its SIFT descriptors go by direction first, and turn the other way too.
"""

from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError, check_range
from tiepoint.core.extras import require
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.values import checked_array
from tiepoint.formats.interchange.conventions import SIFTS, sift_bytes, unit_vectors

RADIUS = 6.0
_SIFT_ORDER = np.arange(128).reshape(16, 8)[:, -np.arange(8)].T.ravel()  # our bin at each of kornia's


def to_kornia(result: Keypoints | Features, *, radius: float = RADIUS) -> tuple[Any, ...]:
    """Converts `Keypoints` or `Features` to tensors, as kornia's modules give them.

    Args:
        radius: half the width of kornia's patch, in σ.

    Returns:
        Frames (1, N, 2, 3), responses (1, N) and, for `Features`, descriptors (1, N, D) of length 1.

    Example: `frames, responses, descriptors = tp.to_kornia(features)`
    """
    check_range("radius", radius, 0, above=True)
    if not isinstance(result, (Keypoints, Features)):
        raise TiepointError(f"expected Keypoints or Features, not {type(result).__name__}")
    keypoints = result if isinstance(result, Keypoints) else result.keypoints
    arrays = [np.dstack([radius * keypoints.frames, keypoints.xy]), keypoints.scores]
    if isinstance(result, Features):
        arrays.append(unit_vectors(result)[:, _SIFT_ORDER if result.descriptor in SIFTS else slice(None)])
    torch = require("torch")
    return tuple(torch.tensor(array[None], dtype=torch.float32) for array in arrays)


def from_kornia(
    frames: Any,
    responses: Any = None,
    descriptors: Any = None,
    *,
    descriptor: str = "",
    radius: float = RADIUS,
) -> Keypoints | Features:
    """Converts one image's tensors from kornia. Padding is dropped.

    Args:
        descriptor: their name. "sift" and "rootsift" are put in our order, and then match ours.
        radius: half the width of kornia's patch, in σ.

    Returns:
        `Keypoints`, or `Features` if there are descriptors.

    Example: `features = tp.from_kornia(frames, responses, descriptors)`
    """
    check_range("radius", radius, 0, above=True)
    frames = _one_image("frames", frames, (None, 2, 3))
    scores = np.ones(len(frames)) if responses is None else _one_image("responses", responses, (len(frames),))
    real = frames[:, :, :2].any(axis=(1, 2))
    keypoints = Keypoints(frames[:, :, 2], frames[:, :, :2] / radius, scores)
    if descriptors is None:
        return keypoints[real]
    rows = _one_image("descriptors", descriptors, (len(frames), 128 if descriptor in SIFTS else None))
    if descriptor in SIFTS:
        rows = sift_bytes(rows[:, np.argsort(_SIFT_ORDER)])
    return Features(keypoints, rows, descriptor=descriptor)[real]


def _one_image(name: str, tensor: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    array = tensor.detach().cpu().float().numpy() if hasattr(tensor, "detach") else tensor
    return checked_array(name, array, (1, *shape), np.float32)[0]
