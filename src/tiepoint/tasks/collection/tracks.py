"""Chaining matches into tracks: the points of several images that show one point of the scene.

Pairs are taken strongest first, and a match is passed over if it would put two points of one image into a
track. So one wrong match costs a link, not the two tracks that it touches.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.core.errors import TiepointError
from tiepoint.formats.store_file import Record, Work
from tiepoint.tasks.collection import scratch
from tiepoint.tasks.collection.extraction import Member
from tiepoint.tasks.collection.matching import Link
from tiepoint.tasks.collection.stages import Run

_IMAGE, _LABEL, _NEXT, _VOTES = range(4)  # of a node. `_NEXT` leads round its track


@dataclass(frozen=True)
class Tracks:
    """Every keypoint of a linked image is a node. Those of image i are `starts[i]` to `starts[i + 1]`.

    Attributes:
        keypoints: (nodes, 7), as `keypoint_rows` gives them.
        turns: (nodes,) the angle by which each frame must turn to face as the others of its track do.
        numbers: (nodes,) each one's track, or -1.
        anchors: (tracks,) the node with the most matches, to which the others are fitted.
        least_scales: (tracks,) the σ of each one's smallest keypoint.
        shifts: for a link with extra keypoints, how many such rows of a and of b come before its own.
    """

    starts: np.ndarray
    keypoints: np.ndarray
    turns: np.ndarray
    numbers: np.ndarray
    anchors: np.ndarray
    least_scales: np.ndarray
    shifts: dict[Link, tuple[int, int]]

    def nodes(self, image: int) -> slice:
        """Those of one image."""
        return slice(self.starts[image], self.starts[image + 1])


def rows_of(
    link: Link, record: Record, members: Sequence[Member], shifts: dict[Link, tuple[int, int]]
) -> np.ndarray:
    """(K, 2): a link's matches among all keypoints of its two images."""
    rows = record.arrays["matches"]
    extra = rows >= (members[link.a].count, members[link.b].count)
    return (rows + extra * shifts.get(link, (0, 0))).astype(np.int32)


def chain(run: Run, members: Sequence[Member], links: Sequence[Link]) -> Tracks:
    """The tracks that verified links make. They are numbered in the order of their first nodes."""
    extras, shifts = _extras(run.work, links)
    counts = [
        member.count + sum(map(len, extras[image])) if image in extras else 0
        for image, member in enumerate(members)
    ]
    starts, total = np.cumsum([0, *counts]), sum(counts)
    if total >= 2**31:
        raise TiepointError(f"{total:,} keypoints are too many to chain; lower max_features")
    keypoints = scratch.zeros(run.folder, (total, 7), np.float32)
    turns = scratch.zeros(run.folder, (total,), np.float32)
    nodes = scratch.zeros(run.folder, (total, 4), np.int32)
    for image, more in extras.items():
        own = slice(starts[image], starts[image + 1])
        keypoints[own] = np.concatenate([run.work[members[image].key].arrays["keypoints"], *more])
        nodes[own, _IMAGE], nodes[own, _LABEL:_VOTES] = image, np.arange(own.start, own.stop)[:, None]

    marks = np.zeros(len(members), bool)
    for done, link in enumerate(sorted(links, key=lambda link: -link.inliers)):
        run.progress("chaining", done, len(links))
        record = run.work[link.key]
        matches = rows_of(link, record, members, shifts) + starts[[link.a, link.b]]
        _link(matches, record.arrays["turns"].astype(np.float32), nodes, turns, marks)
    if links:
        run.progress("chaining", len(links), len(links))

    numbers = scratch.zeros(run.folder, (total,), np.int32)
    anchors = scratch.zeros(run.folder, (total // 2,), np.int32)
    least_scales = scratch.zeros(run.folder, (total // 2,), np.float32)
    numbers.fill(-1)
    count = _number(nodes, keypoints, numbers, anchors, least_scales)
    return Tracks(starts, keypoints, turns, numbers, anchors[:count], least_scales[:count], shifts)


def _extras(work: Work, links: Sequence[Link]) -> tuple[dict[int, list], dict[Link, tuple[int, int]]]:
    """For each linked image, the keypoints that hard pairs add to it; and `Tracks.shifts`."""
    extras: dict[int, list] = {image: [] for link in links for image in (link.a, link.b)}
    shifts = {}
    for link in links:
        if len(work.summary(link.key)["geometry"]["tried"]) > 1:
            arrays = work[link.key].arrays
            shifts[link] = sum(map(len, extras[link.a])), sum(map(len, extras[link.b]))
            extras[link.a].append(arrays["extra_a"])
            extras[link.b].append(arrays["extra_b"])
    return extras, shifts


@kernel(inner=True)
def _mark(nodes: np.ndarray, first: int, marks: np.ndarray, value: bool) -> bool:
    """Sets the marks of a track's images, and says whether any was set before."""
    node, before = first, False
    while True:
        before |= marks[nodes[node, _IMAGE]]
        marks[nodes[node, _IMAGE]], node = value, nodes[node, _NEXT]
        if node == first:
            return before


@kernel
def _link(
    matches: np.ndarray, between: np.ndarray, nodes: np.ndarray, turns: np.ndarray, marks: np.ndarray
) -> None:
    for k in range(len(matches)):
        a, b = matches[k, 0], matches[k, 1]
        if nodes[a, _LABEL] != nodes[b, _LABEL]:
            _mark(nodes, a, marks, True)
            clash = _mark(nodes, b, marks, False)
            _mark(nodes, a, marks, False)
            if clash:
                continue
            node, turn = b, turns[a] + between[k] - turns[b]
            while nodes[node, _LABEL] != nodes[a, _LABEL]:
                nodes[node, _LABEL] = nodes[a, _LABEL]
                turns[node] += turn
                node = nodes[node, _NEXT]
            nodes[a, _NEXT], nodes[b, _NEXT] = nodes[b, _NEXT], nodes[a, _NEXT]
        nodes[a, _VOTES] += 1
        nodes[b, _VOTES] += 1


@kernel
def _number(
    nodes: np.ndarray,
    keypoints: np.ndarray,
    numbers: np.ndarray,
    anchors: np.ndarray,
    least_scales: np.ndarray,
) -> int:
    count = 0
    for first in range(len(nodes)):
        if numbers[first] < 0 and nodes[first, _NEXT] != first:
            node, anchor, least = first, first, np.inf
            while numbers[node] < 0:
                row = keypoints[node]
                numbers[node], least = count, min(least, abs(row[2] * row[5] - row[3] * row[4]))
                if (nodes[node, _VOTES], -node) > (nodes[anchor, _VOTES], -anchor):
                    anchor = node
                node = nodes[node, _NEXT]
            anchors[count], least_scales[count] = anchor, np.sqrt(least)
            count += 1
    return count
