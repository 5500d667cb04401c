"""Nearest neighbours, re-ranked by a network that scores pairs of patches.

MatchNet, DeepCompare and the SNets are far too slow for all pairs. The descriptors therefore shortlist a
few candidates for each feature, and the network chooses among them or rejects them all.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.compute.threads import spans
from tiepoint.core.errors import TiepointError, check_limit
from tiepoint.core.features import Features
from tiepoint.core.matches import Matches
from tiepoint.networks.runtime.running import infer_each, inference
from tiepoint.networks.runtime.trained import BATCH, Trained
from tiepoint.roles import ImagePair, Matcher, integer

_MOST_PAIRS = 10**12


@dataclass(frozen=True, kw_only=True)
class Reranker(Trained, Matcher):
    """A pair-scoring network as a matcher. It needs the images, so it works through `match`.

    Attributes:
        candidates: how many nearest neighbours may be shortlisted. Each must pass the ratio test against
            the first neighbour beyond these.

    Example: `tp.match("a.jpg", "b.jpg", matcher=tp.Reranker(weights="matchnet"))`
    """

    needs_images = True
    role = "scorer"
    candidates: int = integer(2)

    def match(self, a: Features, b: Features, *, ratio: float, mutual: bool, images: ImagePair) -> Matches:
        """The best-scored candidate of each feature, if it passes the threshold that the weights carry."""
        if images is None:
            raise TiepointError(f"the matcher {self.name} compares patches: give it images, through match")
        if a.descriptors.shape[1] != b.descriptors.shape[1]:
            raise TiepointError("the two sets of descriptors differ in length")
        check_limit(len(a) * len(b), _MOST_PAIRS, "pairs of descriptors to re-rank")
        with inference() as torch:
            pairs = self._shortlist(torch, a, b, ratio)
            if mutual:
                back = self._shortlist(torch, b, a, ratio)
                pairs = pairs[np.isin(pairs @ (len(b), 1), back @ (1, len(b)))]
        scores = np.empty(len(pairs), np.float32)

        def score(span: tuple[int, int]) -> None:
            i, j = pairs[slice(*span)].T
            sides = self.model.embed(images[0], a.keypoints[i]), self.model.embed(images[1], b.keypoints[j])
            scores[slice(*span)] = self.model.network.score(*sides).numpy()

        _ = [space.pyramid for space in images]  # made once, before the threads ask for them
        infer_each(score, spans(len(pairs), BATCH))
        margins = scores - self.model.weights.record.get("threshold", 0)
        order = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > 0)]
        best = order[np.unique(pairs[order, 0], return_index=True)[1]]
        if mutual:
            best = best[np.isin(best, order[np.unique(pairs[order, 1], return_index=True)[1]])]
        return Matches(pairs[best], margins[best] / (1 + margins[best]))

    def _shortlist(self, torch: Any, a: Features, b: Features, ratio: float) -> np.ndarray:
        """(M, 2) candidate pairs."""
        bits = a.metric == "hamming"
        rows, columns = (
            torch.tensor(
                np.unpackbits(side.descriptors, 1) if bits else side.descriptors, dtype=torch.float32
            )
            for side in (a, b)
        )
        found = [np.empty((0, 2), np.int64)]
        count = min(self.candidates, max(len(b) - 1, 1))
        for start, stop in spans(len(a) if len(b) else 0, BATCH):
            distances, nearest = torch.cdist(rows[start:stop], columns).topk(
                min(count + 1, len(b)), largest=False
            )
            distances = distances.numpy() ** (2 if bits else 1)
            clear = (distances[:, :count] < ratio * distances[:, -1:]) | (ratio == 1 or len(b) == 1)
            i, rank = np.nonzero(clear)
            found.append(np.stack([start + i, nearest.numpy()[i, rank]], 1))
        return np.concatenate(found)
