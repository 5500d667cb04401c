"""Synthetic two-view scenes with known truth."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

SIZE = (640, 480)
K = np.array([[600.0, 0, 320], [0, 600, 240], [0, 0, 1]])
CORNERS = np.array([[0.0, 0], [639, 0], [639, 479], [0, 479]])


@dataclass
class Views:
    a: np.ndarray
    b: np.ndarray
    true: np.ndarray
    points: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray
    homography: np.ndarray


def transfer(matrix, points):
    mapped = np.c_[points, np.ones(len(points))] @ matrix.T
    return mapped[:, :2] / mapped[:, 2:]


def scatter(rng, count):
    return rng.uniform((0, 0), SIZE, (count, 2))


def views(seed=0, *, inliers=200, outliers=100, noise=0.3, baseline=1.0, on_plane=0.0, degrees=10.0):
    """The true matches come first, and among them those on the plane."""
    rng = np.random.default_rng(seed)
    axis, shift = rng.normal(size=(2, 3)) * [[1, 1, 1], [1, 1, 0.3]]
    rotation = Rotation.from_rotvec(np.radians(degrees) * axis / np.linalg.norm(axis)).as_matrix()
    translation = baseline * shift / np.linalg.norm(shift)
    a, normal = scatter(rng, inliers), np.array([0.2, -0.1, 1]) / 6
    rays = np.c_[transfer(np.linalg.inv(K), a), np.ones(inliers)]
    depths = np.where(
        np.arange(inliers) < on_plane * inliers, 1 / (rays @ normal), rng.uniform(3, 12, inliers)
    )
    points = rays * depths[:, None]
    seen = (points @ rotation.T + translation) @ K.T
    b = seen[:, :2] / seen[:, 2:]
    a, b = (np.r_[p + noise * rng.normal(size=p.shape), scatter(rng, outliers)] for p in (a, b))
    homography = K @ (rotation + np.outer(translation, normal)) @ np.linalg.inv(K)
    return Views(a, b, np.arange(len(a)) < inliers, points, rotation, translation, homography)


def turn_between(first, second):
    """Degrees between two rotations."""
    return np.degrees(Rotation.from_matrix(first @ second.T).magnitude())


def angle_between(first, second):
    """Degrees between two vectors."""
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second))


def pose_error(found, truth):
    return max(
        turn_between(found.rotation, truth.rotation), angle_between(found.translation, truth.translation)
    )


def corner_error(matrix, truth):
    return np.linalg.norm(transfer(matrix, CORNERS) - transfer(truth, CORNERS), axis=1).mean()
