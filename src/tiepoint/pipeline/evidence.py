"""The putative matches of a pair, pooled over all attempts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiepoint.compute.sorting import descending
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.pipeline import roles

_SAME_PLACE = 2.0  # pixels


@dataclass(frozen=True, eq=False)
class Evidence:
    """Matches, and the keypoints that they refer to."""

    a: Keypoints
    b: Keypoints
    matches: Matches

    @cached_property
    def pairs(self) -> tuple[Keypoints, Keypoints]:
        """The two keypoints of each match."""
        return self.a[self.matches.indices[:, 0]], self.b[self.matches.indices[:, 1]]

    def only(self, rows: np.ndarray) -> "Evidence":
        """Some of the matches."""
        return Evidence(self.a, self.b, self.matches[rows])

    def with_matches(self, more: Matches) -> "Evidence":
        """With more matches between the same keypoints."""
        indices = np.concatenate([self.matches.indices, more.indices])
        return Evidence(self.a, self.b, Matches(indices, np.concatenate([self.matches.scores, more.scores])))

    def joined(self, other: "Evidence") -> "Evidence":
        """With the matches of another attempt. Its matched keypoints come after these."""
        a, b = other.pairs
        indices = np.arange(len(a))[:, None] + (len(self.a), len(self.b))
        wider = Evidence(Keypoints.join([self.a, a]), Keypoints.join([self.b, b]), self.matches)
        return wider.with_matches(Matches(indices, other.matches.scores))

    def distinct(self) -> "Evidence":
        """Of matches that join the same two places, as second orientations and tilts give, the best one."""
        rows = descending(self.matches.scores)
        i, j = self.matches.indices.take(rows, axis=0).T
        cells = np.hstack([self.a.xy.take(i, axis=0), self.b.xy.take(j, axis=0)]) / _SAME_PLACE
        keys = cells.astype(np.int64).astype(np.uint16).view(np.uint64)[:, 0]
        return self.only(np.sort(rows[np.unique(keys, return_index=True)[1]]))

    def passing(self, filters: Iterable[roles.Filter]) -> "Evidence":
        """The distinct matches that each filter in turn keeps."""
        evidence = self.distinct()
        for chosen in filters:
            evidence = evidence.only(chosen.keep(evidence.a, evidence.b, evidence.matches))
        return evidence


def places(xy: np.ndarray) -> np.ndarray:
    """One number for each float32 position. A keypoint's second orientation has the same one."""
    return xy.view(np.int64)[:, 0]
