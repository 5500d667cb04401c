"""Features of many images and matches of many pairs, as streams that keep every processor busy."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from tiepoint import roles
from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError, check_count, check_range
from tiepoint.core.features import Features
from tiepoint.core.image import Image, ImageLike
from tiepoint.core.matches import Matches
from tiepoint.core.values import checked_array
from tiepoint.pipeline.devices import is_tensor, open_gpu
from tiepoint.pipeline.extract import SPREAD, extract, read_picture
from tiepoint.pipeline.match_descriptors import check_comparable
from tiepoint.pipeline.method import MethodLike, resolve, resolve_method

if TYPE_CHECKING:
    from tiepoint.gpu.pictures import DeviceImage

_BATCH_IMAGES, _BATCH_PIXELS = 16, 1 << 24  # either fills a card


def extract_many(
    images: Iterable[ImageLike],
    method: MethodLike = "dog+tienet",
    *,
    max_features: int = 8000,
    masks: Iterable[ImageLike | None] | None = None,
    spread: float = SPREAD,
    strict: bool = True,
    device: str = "cpu",
) -> Iterator[Any]:
    """The features of many images, in order.

    Threads read a few images ahead. A GPU takes successive images of one size as a batch.

    Args:
        masks: one mask, or `None`, for each image.
        strict: if false, an image that cannot be used yields its `TiepointError`, and the rest go on.

    Returns:
        An iterator of what `extract` gives for each.

    Example:
        features = list(tp.extract_many(["a.jpg", "b.jpg"]))
    """
    chain, gpu = resolve_method(method), open_gpu(device)
    check_count("max_features", max_features)
    check_range("spread", spread, 0, 1)
    if isinstance(images, (str, PathLike)) or not isinstance(images, Iterable):
        raise TiepointError("images must be a list or an iterator of images; for one image, use extract")

    def prepare(image: ImageLike, mask: ImageLike | None) -> Any:
        if gpu:
            return read_picture(gpu, image, mask)
        return extract(image, chain.parts, max_features=max_features, mask=mask, spread=spread)

    def results() -> Iterator[Any]:
        # What is already in memory reaches a GPU sooner than it would reach another thread.
        prepared = _ahead(prepare, _with_masks(images, masks), only_files=gpu is not None)
        for group in _groups(prepared, batched=gpu is not None):
            if isinstance(group[0], TiepointError):
                if strict:
                    raise group[0]
                yield from group
            else:
                yield from gpu.extract(group, chain, max_features, spread) if gpu else group

    return results()


def match_pairs(
    features: Sequence[Features],
    pairs: Iterable[tuple[int, int]],
    *,
    matcher: str | roles.Matcher = "nearest",
    ratio: float | None = None,
    mutual: bool = True,
    device: str = "cpu",
) -> Iterator[Matches]:
    """The matches of many pairs of feature sets, in order.

    A GPU searches the next batch of pairs while the caller works on the matches of the last.

    Args:
        pairs: (i, j) indices into `features`. The other options are those of `match_descriptors`.

    Returns:
        An iterator of `Matches`, one for each pair.

    Example:
        matches = list(tp.match_pairs(features, [(0, 1), (1, 2)]))
    """
    chosen, gpu = resolve("matcher", matcher), open_gpu(device)
    indices = checked_array("pairs", list(pairs), (None, 2), np.int64)
    if ((indices < 0) | (indices >= len(features))).any():
        raise TiepointError(f"pairs must be indices from 0 to {len(features) - 1}")
    if not all(isinstance(side, Features) for side in features):
        raise TiepointError("features must be a list of Features, as from extract_many")
    if not len(indices):
        return iter(())
    sides = [(features[a], features[b]) for a, b in indices.tolist()]
    for side in features:
        check_comparable(sides[0][0], side)
    ratio = sides[0][0].ratio if ratio is None else ratio
    check_range("ratio", ratio, 0, 1, above=True)
    if gpu:
        return gpu.matcher(chosen).match_all(sides, ratio=ratio, mutual=mutual)
    return (chosen.match(a, b, ratio=ratio, mutual=mutual, images=None) for a, b in sides)


def _with_masks(images: Iterable[Any], masks: Iterable[Any] | None) -> Iterator[tuple[Any, Any]]:
    """Pixels are copied at once, since a video reader may fill the same object with its next frame."""
    remaining, missing = repeat(None) if masks is None else iter(masks), object()
    for image in images:
        if (mask := next(remaining, missing)) is missing:
            raise TiepointError("there are fewer masks than images")
        yield _copy(image), _copy(mask)


def _copy(value: Any) -> Any:
    if isinstance(value, Image):
        return replace(value, pixels=value.pixels.copy())
    if isinstance(value, np.ndarray) or hasattr(value, "getbands"):  # Pillow seeks within one image
        return value.copy()
    return value.clone() if is_tensor(value) else value


def _ahead(function: Callable[..., Any], jobs: Iterable[tuple], *, only_files: bool) -> Iterator[Any]:
    """Each job's result or its `TiepointError`, in order, computed on other threads before it is needed."""

    def attempt(*job: Any) -> Any:
        try:
            return function(*job)
        except TiepointError as error:
            return error

    waiting: deque[Future] = deque()
    pool = ThreadPoolExecutor(threads.thread_count(), "tiepoint-reader")
    try:
        for job in jobs:
            if only_files and not waiting and not any(isinstance(part, (str, PathLike)) for part in job):
                yield attempt(*job)
                continue
            waiting.append(pool.submit(attempt, *job))
            if len(waiting) > threads.thread_count():
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:  # an abandoned stream may be collected on one of these very threads, so it must not wait
        pool.shutdown(wait=False, cancel_futures=True)


def _groups(
    items: Iterable["DeviceImage | Features | TiepointError"], *, batched: bool
) -> Iterator[list[Any]]:
    """Runs of pictures that can share a batch. Anything else goes alone."""
    group: list[Any] = []
    for item in items:
        alone = not batched or isinstance(item, (Features, TiepointError))
        if group and (alone or item.form != group[0].form):  # type: ignore[union-attr]
            yield group
            group = []
        group.append(item)
        if alone or len(group) >= min(_BATCH_IMAGES, _BATCH_PIXELS // math.prod(group[0].size)):
            yield group
            group = []
    if group:
        yield group
