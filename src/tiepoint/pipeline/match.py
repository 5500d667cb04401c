"""The main job: from two images to verified tie points."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError, check_count
from tiepoint.core.features import Features
from tiepoint.core.geometry import Geometry
from tiepoint.core.image import ImageLike
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.greys import Greys, read_unless_huge
from tiepoint.pipeline import roles
from tiepoint.pipeline.attempts.learned import last_resort
from tiepoint.pipeline.coarse_to_fine import as_greys, match_huge
from tiepoint.pipeline.devices import on_host, open_gpu
from tiepoint.pipeline.extract import extract
from tiepoint.pipeline.method import MethodLike, resolve_method
from tiepoint.pipeline.pairing import Pairing
from tiepoint.pipeline.views import View, masked


def match(
    a: ImageLike | Features,
    b: ImageLike | Features,
    *,
    method: MethodLike = "dog+tienet",
    matcher: str | roles.Matcher = "nearest",
    filters: str | roles.Filter | Iterable[str | roles.Filter] | None = None,
    model: str = "auto",
    cameras: Any = None,
    threshold: float | None = None,
    max_features: int = 8000,
    masks: Sequence[ImageLike | None] | None = None,
    effort: str = "auto",
    seed: int = 0,
    device: str = "cpu",
) -> Geometry:
    """The tie points of two images and the geometry between them, or the reason why there is none.

    Args:
        a, b: paths, arrays or `Image`s. Given `Features`, nothing is extracted or refined.
        method: the detector, any refiners and the descriptor.
        filters: what the matches must pass. `None` is "overlay" and "affine"; `()` is nothing.
        model, cameras, threshold, seed: as for `estimate`.
        max_features: for each image. Further attempts scale with it.
        masks: one for each image, or `None`; keypoints lie only where a mask is not zero.
        effort: "auto" tries harder while the evidence is weak, "fast" never does, and "max" tries everything,
            with a learned matcher last if PyTorch is installed.
        device: "cuda" extracts and searches on a GPU. Refinement, geometry and the features of further
            attempts stay on the CPU.
    """
    chain = resolve_method(method)
    pairing = Pairing.checked(
        matcher=matcher,
        filters=filters,
        model=model,
        cameras=cameras,
        threshold=threshold,
        effort=effort,
        seed=seed,
    )
    if gpu := open_gpu(device):
        pairing = replace(pairing, matcher=gpu.matcher(pairing.matcher))
    check_count("max_features", max_features)
    masks = (None, None) if masks is None else masks
    if not isinstance(masks, tuple | list) or len(masks) != 2:
        raise TiepointError("masks must be a pair: one mask, or None, for each image")

    sides: list[Any] = [a, b]
    extracted = any(isinstance(side, Features) for side in sides)
    if not extracted:
        pairing = pairing.for_descriptor(chain.descriptor.name)
    if any(isinstance(side, Keypoints) for side in sides):
        raise TiepointError("keypoints alone cannot be matched: give images, or Features from describe")
    if not (gpu or extracted):
        sides = threads.run(lambda side: read_unless_huge(on_host(side)), sides)
        if any(isinstance(side, Greys) for side in sides):
            first, second = map(as_greys, sides, masks)
            return match_huge(first, second, chain, pairing, max_features)

    def prepare(given: tuple[ImageLike | Features, ImageLike | None]) -> View | Features:
        side, mask = given
        if isinstance(side, Features):
            return masked(side, mask)
        if extracted and not gpu:  # nothing will be refined, so the image, which may be huge, is not kept
            return extract(side, method, max_features=max_features, mask=mask)
        return View.of(side, mask, chain, max_features, gpu)

    sides = threads.run(prepare, list(zip(sides, masks, strict=True)))
    found = pairing.match(*sides)
    return last_resort(found, pairing, *sides) if effort == "max" and not (found or extracted) else found
