"""`cv2.BFMatcher` on our exact search."""

from typing import Any

import numpy as np

from tiepoint.core.extras import require
from tiepoint.formats.interchange.conventions import narrowed
from tiepoint.formats.interchange.opencv import NORM_HAMMING, NORM_L2, NORM_L2SQR, dmatches
from tiepoint.matching.search.neighbours import Search
from tiepoint.opencv.stand_in import StandIn

_TYPES = {NORM_L2: (np.float32, np.uint8), NORM_L2SQR: (np.float32, np.uint8), NORM_HAMMING: (np.uint8,)}


class BFMatcher(StandIn):
    """Gives OpenCV's own matches, faster for the one or two nearest under L2 or Hamming distance.

    Other norms, masks, more neighbours, `radiusMatch` and trained collections go to OpenCV.
    """

    def __init__(self, normType: int = NORM_L2, crossCheck: bool = False) -> None:
        self._own = require("cv2").BFMatcher(normType, crossCheck)
        self._norm, self._mutual = normType, bool(crossCheck)

    def match(self, *args: Any, **options: Any) -> tuple[Any, ...]:
        """match(queryDescriptors, trainDescriptors[, mask]): the nearest for each query."""
        call = _named(args, options, "mask")
        if not self._ours(call, 1):
            return self._own.match(*args, **options)
        return self._search(call["queryDescriptors"], call["trainDescriptors"], 1)[0]

    def knnMatch(self, *args: Any, **options: Any) -> tuple[Any, ...]:
        """knnMatch(queryDescriptors, trainDescriptors, k[, mask[, compactResult]]): a tuple a query."""
        call = _named(args, options, "k", "mask", "compactResult")
        k, compact = call.pop("k", None), call.pop("compactResult", False)
        if not self._ours(call, k):
            return self._own.knnMatch(*args, **options)
        found = self._search(call["queryDescriptors"], call["trainDescriptors"], k)
        if compact or not self._mutual:
            return tuple(zip(*found, strict=True))
        by_query = {match.queryIdx: (match,) for match in found[0]}
        return tuple(by_query.get(row, ()) for row in range(len(call["queryDescriptors"])))

    def _ours(self, call: dict[str, Any], k: Any) -> bool:
        """Whether our search covers a call. What is odd or wrong goes to OpenCV, to be treated as ever."""
        given = {name for name, value in call.items() if value is not None}
        if given != {"queryDescriptors", "trainDescriptors"} or not isinstance(k, int):
            return False
        a, b = call["queryDescriptors"], call["trainDescriptors"]
        return (
            1 <= k <= (1 if self._mutual else 2)
            and all(isinstance(x, np.ndarray) and x.ndim == 2 and x.size for x in (a, b))
            and a.dtype == b.dtype
            and a.dtype in _TYPES.get(self._norm, ())
            and a.shape[1] == b.shape[1]
            and all(np.isfinite(x).all() for x in (a, b))
        )

    def _search(self, a: np.ndarray, b: np.ndarray, k: int) -> list[tuple[Any, ...]]:
        """The matches to each query's nearest, then those to its second nearest."""
        small = narrowed(a), narrowed(b)  # SIFT's floats are bytes
        sets = small if small[0].dtype == small[1].dtype else (a, b)
        forward, backward = Search(*sets, "hamming" if self._norm == NORM_HAMMING else "l2").two_nearest()
        rows = np.arange(len(a))
        if self._mutual:
            rows = rows[backward.indices[forward.indices[:, 0], 0] == rows]
        distances = forward.distances ** (2 if self._norm == NORM_L2SQR else 1)
        return [dmatches(rows, forward.indices[rows, n], distances[rows, n]) for n in range(min(k, len(b)))]


def _named(args: tuple[Any, ...], options: dict[str, Any], *names: str) -> dict[str, Any]:
    return dict(zip(("queryDescriptors", "trainDescriptors", *names), args, strict=False)) | options
