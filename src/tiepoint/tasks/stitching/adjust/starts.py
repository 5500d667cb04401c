"""First estimates for the adjustment, chained along the strongest overlaps."""

from collections.abc import Sequence

import numpy as np

from tiepoint.geometry.algebra import nearest_rotation
from tiepoint.tasks.stitching.adjust.adjustment import Estimate, Ties

Tree = Sequence[tuple[int, bool]]
_FOCALS = np.geomspace(0.4, 25, 13)  # in half diagonals: from 136° to 5° across the diagonal


def chained(ties: Ties, tree: Tree, b_from_a: np.ndarray) -> np.ndarray:
    """(..., N, 3, 3) matrices into the root's frame, from one for each pair."""
    b_from_a = np.moveaxis(b_from_a, -3, 0)
    a_from_b = np.linalg.inv(b_from_a)
    matrices = np.zeros((len(ties.radii), *b_from_a.shape[1:])) + np.eye(3)
    for edge, forward in tree:
        a, b = ties.ends[edge]
        if forward:
            matrices[b] = matrices[a] @ a_from_b[edge]
        else:
            matrices[a] = matrices[b] @ b_from_a[edge]
    return np.moveaxis(matrices, 0, -3)


def flat_start(model: str, ties: Ties, tree: Tree) -> Estimate:
    """A first estimate from each pair's translation or similarity, in closed form over complex numbers."""
    a, b = ties.a[:, 0] + 1j * ties.a[:, 1], ties.b[:, 0] + 1j * ties.b[:, 1]
    mean_a, mean_b = a.mean(1), b.mean(1)
    a, b = a - mean_a[:, None], b - mean_b[:, None]
    turn = (b * a.conj()).sum(1) / (a * a.conj()).sum(1) if model != "translation" else np.ones(len(a))
    shift = mean_b - turn * mean_a
    pairs = np.tile(np.eye(3), (len(a), 1, 1))
    columns = np.stack([turn, 1j * turn, shift], 1)
    pairs[:, 0], pairs[:, 1] = columns.real, columns.imag
    return Estimate(model, chained(ties, tree, pairs), np.ones(len(ties.radii)))


def rotating_start(model: str, ties: Ties, tree: Tree, zooms: np.ndarray, focal: float | None) -> Estimate:
    """A first estimate with the focal length, times each image's `zooms`, that explains the pairs best.

    Trying a range of them is steadier than reading one off homographies, which narrow overlaps leave vague.
    """
    focals = (_FOCALS if focal is None else np.array([focal]))[:, None] * zooms
    rotations, errors = _pair_rotations(ties, focals)
    best = np.log(errors + 0.1 / ties.unit).sum(1).argmin()
    return Estimate(model, chained(ties, tree, rotations[best]), focals[best])


def circling_start(like: Estimate, ties: Ties, tree: Tree, open_pairs: np.ndarray) -> Estimate | None:
    """An estimate with the longest focal length, if any, at which the chain meets its `open_pairs`.

    Pairs alone say little about a long focal length, so that a full circle may start far from closed.
    """
    zooms, (a, b) = like.focals / np.median(like.focals), ties.ends[open_pairs].T

    def chains(focals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rotations = _pair_rotations(ties, focals[:, None] * zooms)[0]
        matrices = chained(ties, tree, rotations)
        gaps = np.linalg.norm(matrices[:, b] @ rotations[:, open_pairs] - matrices[:, a], axis=(2, 3))
        return matrices, np.quantile(gaps, 0.25, axis=1)

    focals = np.geomspace(_FOCALS[-1], _FOCALS[0], 105)
    gaps = chains(focals)[1]
    (dips,) = np.nonzero((gaps[1:-1] < np.minimum(gaps[:-2], gaps[2:])) & (gaps[1:-1] < 0.3))
    if not len(dips):
        return None
    focals = np.geomspace(focals[dips[0]], focals[dips[0] + 2], 33)
    matrices, gaps = chains(focals)
    return Estimate(like.model, matrices[gaps.argmin()], focals[gaps.argmin()] * zooms)


def _pair_rotations(ties: Ties, focals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of (F, N) focal lengths, every pair's best rotation (Kabsch 1976) and its mean error."""
    lengths = focals[:, ties.ends][..., None, None]
    a, b = (_unit_rays(side / lengths[:, :, end]) for end, side in enumerate((ties.a, ties.b)))
    rotations = nearest_rotation(b @ a.swapaxes(2, 3))
    # An angle is worth more pixels away from the axis.
    errors = np.linalg.norm(rotations @ a - b, axis=2) * lengths[:, :, 1, 0] / b[:, :, 2] ** 2
    return rotations, errors.mean(2)


def _unit_rays(points: np.ndarray) -> np.ndarray:
    rays = np.concatenate([points, np.ones_like(points[:, :, :1])], 2)
    return rays / np.linalg.norm(rays, axis=2, keepdims=True)
