"""The main job: from two images to verified tie points."""

from dataclasses import replace
from typing import Any

from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.pipeline.extract import extract
from tiepoint.pipeline.matching import match_descriptors


def match(
    a: Any,
    b: Any,
    *,
    method: Any = "dog+tienet",
    matcher: Any = "nearest",
    filters: Any = None,
    model: str = "auto",
    cameras: Any = None,
    threshold: float | None = None,
    max_features: int = 8000,
    masks: Any = None,
    effort: str = "auto",
    seed: int = 0,
    device: str = "cpu",
) -> Geometry:
    """The tie points of two images and the geometry between them."""
    from tiepoint.geometry.estimate import estimate

    a, b = (
        side
        if isinstance(side, Features)
        else extract(side, method, max_features=max_features, mask=mask, device=device)
        for side, mask in zip((a, b), masks or (None, None), strict=True)
    )
    matches = match_descriptors(a, b, matcher=matcher)
    i, j = matches.indices.T
    sizes = (a.size, b.size) if a.size and b.size else None
    found = estimate(
        a.keypoints.xy[i],
        b.keypoints.xy[j],
        model=model,
        cameras=cameras,
        threshold=threshold,
        scores=matches.scores,
        sizes=sizes,
        seed=seed,
    )
    return replace(
        found, keypoints_a=a.keypoints, keypoints_b=b.keypoints, matches=matches.indices, tried=("plain",)
    )
