"""Finding the pictures of a store that show an object or a place."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError, check_count
from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.image import ImageLike
from tiepoint.core.values import Value
from tiepoint.formats.access import PathLike, quoted
from tiepoint.geometry.acceptance import COLLECTION
from tiepoint.pipeline.extract import extract
from tiepoint.pipeline.method import MethodLike
from tiepoint.pipeline.pairs import match_pair
from tiepoint.tasks.collection.retrieval import asmk
from tiepoint.tasks.collection.retrieval.index import signature_key, stored
from tiepoint.tasks.collection.search.outline import corners, outline
from tiepoint.tasks.collection.settings.options import OUTSIDE, RunOptions, stored_parts
from tiepoint.tasks.collection.store.reader import Store

_LEAST_VERIFIED = 10
_MOST_MATCHED = 4000  # of the query's features; plenty to prove a hit, in half the time


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Hit(Value):
    """A picture that shows the query.

    Attributes:
        image, name, path, size: its number in the store, and what its `Photo` says.
        similarity: of the two signatures, from 0 to 1.
        geometry: from the query to this picture.
        outline: (K, 2), the corners of a convex polygon round the object in this picture.
    """

    image: int
    name: str
    path: Path
    size: tuple[int, int]
    similarity: float
    geometry: Geometry
    outline: np.ndarray

    def __repr__(self) -> str:
        return f"Hit({self.name!r}, {len(self.geometry.points_a)} tie points)"


def search(
    query: ImageLike,
    *,
    store: PathLike | Store,
    top: int = 10,
    mask: ImageLike | None = None,
    method: MethodLike | None = None,
) -> tuple[Hit, ...]:
    """Finds the pictures of a store that geometry proves to show the query.

    Args:
        store: what `match_all` made. The photographs themselves are not read.
        top: the most hits. Twice as many candidates are verified, unless the first ones fill the list.
        mask: the query's size; only where it is not zero counts as the object.
        method: needed only if `match_all` was given a weights file or a part of your own.

    Returns:
        The hits, with the most tie points first. There may be none.

    Example: `hits = tp.search("logo.png", store="project.db")`
    """
    check_count("top", top)
    store = store if isinstance(store, Store) else Store(store)
    options, vocabulary = _options(store, method), store.settings["vocabulary"]
    features = extract(
        query, options.parts, max_features=options.max_features, spread=options.spread, mask=mask
    )
    with store.work() as work:
        signature = asmk.sign(features, work[vocabulary].arrays["words"])
        keys = [signature_key(vocabulary, photo.key) for photo in store.photos]
        (scores,) = asmk.similarities([signature], stored(work, keys))
    pairing, best = options.pairing(), features[:_MOST_MATCHED]

    def verify(image: int) -> Hit | None:
        photo, found = store.photos[image], match_pair(best, store.features(image), pairing)
        if not COLLECTION.admits(found):
            return None
        border = outline(found, _extent(features, mask is not None), photo.size)
        return Hit(
            image=image,
            name=photo.name,
            path=photo.path,
            size=photo.size,
            similarity=float(scores[image]),
            geometry=found,
            outline=border,
        )

    hits: list[Hit] = []
    candidates = np.argsort(-scores, kind="stable").tolist()
    batch = max(top, _LEAST_VERIFIED)
    for start in (0, batch):
        if len(hits) < top:
            hits += filter(None, threads.run(verify, candidates[start : start + batch]))
    return tuple(sorted(hits, key=lambda hit: -len(hit.geometry.points_a))[:top])


def _extent(features: Features, masked: bool) -> np.ndarray:
    """Points whose hull is the object in the query."""
    assert features.size
    return features.keypoints.xy if masked else corners(features.size)


def _options(store: Store, method: MethodLike | None) -> RunOptions:
    if store.settings["method"].startswith(OUTSIDE):
        raise TiepointError(f"store {quoted(store.path)} holds another tool's features, which a query lacks")
    return RunOptions.checked(stored_parts(store.settings, method), None, 0, "cpu", store.settings)
