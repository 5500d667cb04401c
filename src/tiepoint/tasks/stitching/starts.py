"""First estimates for the adjustment, chained along the strongest overlaps."""

from collections.abc import Sequence

import numpy as np

from tiepoint.tasks.stitching.adjustment import Estimate, Ties

Tree = Sequence[tuple[int, bool]]
_FOCALS = np.geomspace(0.4, 25, 13)  # in half diagonals: from 136° to 5° across the diagonal


def chained(ties: Ties, tree: Tree, b_from_a: np.ndarray) -> np.ndarray:
    """(N, 3, 3) matrices into the root's frame, from one for each pair."""
    matrices, a_from_b = np.tile(np.eye(3), (len(ties.radii), 1, 1)), np.linalg.inv(b_from_a)
    for edge, forward in tree:
        a, b = ties.ends[edge]
        if forward:
            matrices[b] = matrices[a] @ a_from_b[edge]
        else:
            matrices[a] = matrices[b] @ b_from_a[edge]
    return matrices


def flat_start(model: str, ties: Ties, tree: Tree) -> Estimate:
    """From each pair's translation or similarity, in closed form over the complex numbers."""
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
    """With the focal length, times each image's `zooms`, that lets rotations explain the pairs best.

    Trying a range of them is steadier than reading one off homographies, which narrow overlaps leave vague.
    """
    focals = (_FOCALS if focal is None else np.array([focal]))[:, None] * zooms
    lengths = focals[:, ties.ends][..., None, None]
    a, b = (_unit_rays(side / lengths[:, :, end]) for end, side in enumerate((ties.a, ties.b)))
    u, _, vt = np.linalg.svd(b @ a.swapaxes(2, 3))  # Kabsch
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    rotations = u @ vt
    # An angle is worth more pixels away from the axis.
    errors = np.linalg.norm(rotations @ a - b, axis=2) * lengths[:, :, 1, 0] / b[:, :, 2] ** 2
    best = np.log(errors.mean(2) + 0.1 / ties.unit).sum(1).argmin()
    return Estimate(model, chained(ties, tree, rotations[best]), focals[best])


def _unit_rays(points: np.ndarray) -> np.ndarray:
    rays = np.concatenate([points, np.ones_like(points[:, :, :1])], 2)
    return rays / np.linalg.norm(rays, axis=2, keepdims=True)
