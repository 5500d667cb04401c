"""From two sets of descriptors to putative matches."""

import numpy as np
from numpy.typing import ArrayLike

from tiepoint import roles
from tiepoint.core.errors import TiepointError, check_limit, check_range
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.core.values import MOST_ROWS
from tiepoint.pipeline.devices import Gpu, is_tensor, on_host, open_gpu
from tiepoint.pipeline.method import resolve

_ORIGIN = Keypoints.from_points([[0, 0]])  # stands in for the keypoint of every plain row


def match_descriptors(
    a: Features | ArrayLike,
    b: Features | ArrayLike,
    *,
    matcher: str | roles.Matcher = "nearest",
    metric: str | None = None,
    ratio: float | None = None,
    mutual: bool = True,
    device: str = "cpu",
) -> Matches:
    """Descriptor matching: pairs each row of `a` with its nearest in `b`, where the choice is clear.

    Args:
        a, b: `Features`, or (N, D) arrays.
        metric: "l2" or "hamming". Features know theirs; for arrays the default is "l2".
        ratio: the nearest must be this much closer than the second. `None` is the descriptor's tuned
            value (0.8 for arrays), and 1 is no test.
        mutual: the same must hold from `b` to `a`.
        matcher, device: as for `match`, except for matchers that need the images.

    Returns:
        The putative `Matches`, in the order of `a`. No geometry has verified them.

    Example: `matches = tp.match_descriptors(tp.extract("a.jpg"), tp.extract("b.jpg"), ratio=0.8)`
    """
    chosen = resolve("matcher", matcher)
    if gpu := open_gpu(device):
        chosen = gpu.matcher(chosen)
    known = next((side.metric for side in (a, b) if isinstance(side, Features)), "l2")
    first, second = (_as_features(side, known if metric is None else metric, gpu) for side in (a, b))
    check_comparable(first, second)
    ratio = first.ratio if ratio is None else ratio
    check_range("ratio", ratio, 0, 1, above=True)
    return chosen.match(first, second, ratio=ratio, mutual=mutual, images=None)


def check_comparable(a: Features, b: Features) -> None:
    """Refuses features of two different descriptors, whose distances would mean nothing."""
    if a.descriptor and b.descriptor and a.descriptor != b.descriptor:
        raise TiepointError(
            f"{a.descriptor} features cannot be matched with {b.descriptor} features; use one method for both"
        )


def _as_features(side: Features | ArrayLike, metric: str, gpu: Gpu | None) -> Features:
    if isinstance(side, Features):
        if side.metric != metric:
            raise TiepointError(f"these features use the metric {side.metric!r}, not {metric!r}")
        return side
    if isinstance(side, Keypoints):
        raise TiepointError("keypoints have no descriptors: give Features from describe or extract")
    if gpu and is_tensor(side):
        return gpu.features(side, metric)
    try:
        rows = np.asarray(on_host(side))
    except ValueError as error:
        raise TiepointError("descriptors must all have one length") from error
    if rows.ndim != 2:
        raise TiepointError(f"descriptors must be Features or have shape (N, D), not {rows.shape}")
    check_limit(len(rows), MOST_ROWS, "descriptors")
    return Features(_ORIGIN[np.zeros(len(rows), np.intp)], rows, metric)
