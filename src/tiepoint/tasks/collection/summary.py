"""Collections and search results, in words and as JSON."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tiepoint.formats.headed_json import heading
from tiepoint.report.words import counted
from tiepoint.tasks.collection.store.reader import Store

if TYPE_CHECKING:
    from tiepoint.tasks.collection.search.query import Hit

_MOST_LINES = 20  # of one kind
_NAMES_OF_A_GROUP = 3


def record(store: Store) -> dict[str, Any]:
    """Counts, and every image's name under its fate."""
    names = [photo.name for photo in store.photos]
    return heading("Store") | {
        "images": len(names),
        "pairs": store.pair_count,
        "tracks": store.track_count,
        "groups": [[names[image] for image in group] for group in store.groups],
        "unconnected": [names[image] for image in store.unconnected],
        "unreadable": store.unreadable,
        "failed": store.failed,
    }


def summary(store: Store) -> str:
    """The counts, the groups, and the images that were left out."""
    names = [_shown(photo.name) for photo in store.photos]

    def described(group: Sequence[int]) -> str:
        more = ", ..." * (len(group) > _NAMES_OF_A_GROUP)
        first = ", ".join(names[i] for i in group[:_NAMES_OF_A_GROUP])
        return f"{counted(len(group), 'image')}: {first}{more}"

    counts = (len(names), "image"), (store.pair_count, "verified pair"), (store.track_count, "track")
    lines = [", ".join(counted(*count) for count in counts)]
    unreadable = [f"{_shown(name)}: {why}" for name, why in store.unreadable.items()]
    failed = [f"{_shown(a)} and {_shown(b)}: {why}" for a, b, why in store.failed]
    for title, entries in (
        (counted(len(store.groups), "group"), [described(group) for group in store.groups]),
        (f"{len(store.unconnected):,} unconnected", [names[image] for image in store.unconnected]),
        (f"{len(unreadable):,} unreadable", unreadable),
        (f"{counted(len(failed), 'pair')} failed, which a rerun tries again", failed),
    ):
        if len(entries) > _MOST_LINES:
            entries[_MOST_LINES:] = [f"and {len(entries) - _MOST_LINES:,} more, which --json lists"]
        if entries:
            lines += [title, *(f"  {entry}" for entry in entries)]
    return "\n".join(lines)


def hits_record(hits: Sequence["Hit"]) -> dict[str, Any]:
    """Each hit with its geometry and outline."""
    listed = [
        {
            "name": hit.name,
            "path": os.fspath(hit.path),
            "similarity": hit.similarity,
            "inlier_count": len(hit.geometry.points_a),
            "model": hit.geometry.model,
            "matrix": hit.geometry.matrix.tolist(),  # type: ignore[union-attr]
            "outline": hit.outline.round(2).tolist(),
        }
        for hit in hits
    ]
    return heading("Hits") | {"found": bool(hits), "hits": listed}


def hits_summary(hits: Sequence["Hit"]) -> str:
    """A line for each hit, with the box round its outline."""
    lines = []
    for hit in hits:
        (left, top), (right, bottom) = hit.outline.min(axis=0).clip(0), hit.outline.max(axis=0)
        box = f"x {left:.0f} to {right:.0f}, y {top:.0f} to {bottom:.0f}"
        lines.append(f"{_shown(hit.name)}: {counted(len(hit.geometry.points_a), 'tie point')}, {box}")
    return "\n".join(lines) or "No picture shows the query"


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)
