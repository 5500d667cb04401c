"""The features of every photograph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.formats.capture import read_capture
from tiepoint.formats.images import read_image
from tiepoint.imaging.scale_space import check_size
from tiepoint.pipeline.batches import extract_many
from tiepoint.pipeline.extract import extract
from tiepoint.tasks.collection.features.files import Source, reason_of
from tiepoint.tasks.collection.jobs.context import Jobs, Results, Run
from tiepoint.tasks.collection.jobs.executors import Function
from tiepoint.tasks.collection.settings.options import Recipe
from tiepoint.tasks.collection.store.database import digest, features_record

_GPU_BATCH = 16


@dataclass(frozen=True)
class Member:
    """A readable photograph: its file, where its features are kept, and their number."""

    source: Source
    key: str
    count: int


def extract_all(run: Run, sources: list[Source], unreadable: dict[str, str]) -> list[Member]:
    """The readable images, with their features in the store. The others go to `unreadable`."""

    def jobs(new: list[tuple[str, Source]]) -> Iterator[tuple]:
        for span in threads.spans(len(new), 1 if run.recipe.device == "cpu" else _GPU_BATCH):
            yield run.recipe, new[slice(*span)]

    keys = {source: digest("features", run.recipe.key, source.content) for source in sources}
    return store_features(run, "extracting", keys, _extract, jobs, unreadable)


def store_features(
    run: Run, stage: str, keys: dict[Source, str], function: Function, jobs: Jobs, unreadable: dict[str, str]
) -> list[Member]:
    """The images whose features are stored, after the `jobs` of those that were not."""
    reasons = run.complete(stage, keys, function, jobs)
    unreadable |= {source.name: reasons[key] for source, key in keys.items() if key in reasons}
    return [Member(x, key, run.work.summary(key)["count"]) for x, key in keys.items() if key not in reasons]


def _extract(job: tuple[Recipe, list[tuple[str, Source]]]) -> Results:
    recipe, items = job
    recipe.check_here()
    results: Results = []
    read = []

    def images() -> Iterator[Image]:
        for key, source in items:
            path = source.checked()
            try:
                image = read_image(path)
                check_size(*image.size)
            except TiepointError as error:
                results.append((key, reason_of(error)))
            else:
                read.append((key, {"focal": image.focal, **read_capture(path)._asdict()}))
                yield image

    options: dict[str, Any] = {"max_features": recipe.max_features, "spread": recipe.spread}
    if recipe.device == "cpu":  # the executor's threads are enough
        found = [extract(image, recipe.parts, **options) for image in images()]
    else:
        found = list(extract_many(images(), recipe.parts, **options, device=recipe.device))
    return results + [
        (key, features_record(each, **more)) for (key, more), each in zip(read, found, strict=True)
    ]
