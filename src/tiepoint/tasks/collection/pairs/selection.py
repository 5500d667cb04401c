"""Pair selection: which pairs are worth matching."""

import os
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tiepoint.core.errors import TiepointError, check_name
from tiepoint.formats.access import PathLike
from tiepoint.formats.text.pair_list import read_pairs

STRATEGIES = ("auto", "exhaustive", "sequential", "gps", "retrieval")
MOST_PAIRS = 5_000_000
_FOLLOWERS = 2  # the next images by name that "auto" adds to those it retrieves
_EARTH = 6_371_000.0  # metres

Choice = str | list[tuple[str, str]]  # a strategy, or pairs of names
Positions = Sequence[tuple[float, float, float | None] | None]


def checked_choice(pairs: PathLike, names: Collection[str]) -> Choice:
    """A strategy's name, or the pairs in a file."""
    named = isinstance(pairs, str) and pairs not in STRATEGIES
    if isinstance(pairs, os.PathLike) or (named and ("." in pairs or os.path.exists(pairs))):  # noqa: PTH110
        return read_pairs(pairs, names)
    check_name("choice of pairs", pairs, STRATEGIES)
    if pairs == "exhaustive" and len(names) * (len(names) - 1) // 2 > MOST_PAIRS:
        raise TiepointError(f"{len(names):,} images have over {MOST_PAIRS:,} pairs; choose them by retrieval")
    return str(pairs)


def is_exhaustive(choice: Choice, count: int, neighbours: int) -> bool:
    """Whether all pairs of `count` images are matched."""
    return choice == "exhaustive" or (choice == "auto" and count <= 2 * neighbours)


def select_pairs(
    choice: Choice,
    names: Sequence[str],
    positions: Positions,
    neighbours: int,
    similar: Callable[[], np.ndarray],
) -> np.ndarray:
    """(P, 2) image numbers, each pair once, rising. `similar` gives each image's retrieved partners."""
    count = len(names)
    if not isinstance(choice, str):
        numbers = {name: number for number, name in enumerate(names)}
        return unique_pairs([(numbers.get(a, -1), numbers.get(b, -1)) for a, b in choice])
    if is_exhaustive(choice, count, neighbours):
        return unique_pairs(np.transpose(np.triu_indices(count, 1)))
    if choice == "sequential":
        return unique_pairs(_following(count, -(-neighbours // 2)))
    if choice == "retrieval":
        return unique_pairs(_listed(similar()))
    if choice == "auto":
        near = _nearest(positions, neighbours // 2)
        return unique_pairs(_listed(similar()), _following(count, _FOLLOWERS), near)
    lost = np.array([position is None for position in positions])
    if lost.all():
        raise TiepointError("no image has a GPS position in its EXIF; choose the pairs in another way")
    retrieved = _listed(np.where(lost[:, None], similar(), -1)) if lost.any() else np.empty(0)
    return unique_pairs(_nearest(positions, neighbours), retrieved)


def unique_pairs(*lists: Any) -> np.ndarray:
    """(P, 2): the pairs of some lists, each once and rising. Those with -1 or one image twice go."""
    pairs = np.sort(np.concatenate([np.array(each, np.int64).reshape(-1, 2) for each in lists]), axis=1)
    return np.unique(pairs[(pairs[:, 0] >= 0) & (pairs[:, 0] < pairs[:, 1])], axis=0)


def _following(count: int, reach: int) -> np.ndarray:
    partners = np.arange(count)[:, None] + np.arange(1, min(reach, count) + 1)
    return _listed(np.where(partners < count, partners, -1))


def _nearest(positions: Positions, neighbours: int) -> np.ndarray:
    """Pairs of GPS neighbours. Altitudes are rough and a higher pass sees the same, so they are ignored."""
    placed = np.flatnonzero([position is not None for position in positions])
    if len(placed) < 2 or not neighbours:
        return np.empty((0, 2), int)
    from scipy.spatial import KDTree

    north, east = np.radians([position[:2] for position in positions if position]).T
    points = _EARTH * np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return placed[_listed(KDTree(points).query(points, min(neighbours + 1, len(placed)))[1])]


def _listed(partners: np.ndarray) -> np.ndarray:
    return np.column_stack([np.arange(len(partners)).repeat(partners.shape[1]), partners.ravel()])
