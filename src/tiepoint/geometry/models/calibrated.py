"""Models for two calibrated cameras: the essential matrix and the pure rotation, and the poses behind them.

Both are held as the fundamental matrix or homography that they induce, so that errors stay in pixels.
Hartley and Zisserman, "Multiple View Geometry", 2004, section 9.6; Ma, Soatto, Košecká and Sastry,
"An Invitation to 3-D Vision", 2004, section 5.3.
"""

import numpy as np

from tiepoint.core.camera import Camera
from tiepoint.geometry.algebra import TURNS, nearest_rotation, skew, unit
from tiepoint.geometry.correspondences import Correspondences, homogeneous
from tiepoint.geometry.models.five_point import five_point
from tiepoint.geometry.models.fundamental import eight_point
from tiepoint.geometry.models.model import Model, solve_with
from tiepoint.geometry.orbits import from_left, from_right
from tiepoint.geometry.scoring import SAMPSON, TRANSFER, U, X

_QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


class Rig:
    """Two cameras, in the coordinates of a set of matches."""

    def __init__(self, cameras: tuple[Camera, Camera], matches: Correspondences) -> None:
        self._lens_a, self._lens_b = (matches.from_pixels(side) @ cameras[side].matrix for side in (0, 1))
        self._rays_a, self._rays_b = np.linalg.inv(self._lens_a), np.linalg.inv(self._lens_b)
        turn_a = from_right(self._lens_a @ TURNS @ self._rays_a)
        self.essential = Model(
            name="essential",
            size=5,
            solutions=10,
            budget=8_000,
            measure=SAMPSON,
            solve=self._solve_essential,
            fit=lambda table: self._nearest_essential(eight_point(table)),
            generators=np.concatenate([turn_a, from_left(self._rays_b.T @ TURNS @ self._lens_b.T)]),
            project=self._nearest_essential,
            admits=lambda matrix, table, tolerance: self.pose(matrix, table, tolerance)[2],
        )
        self.rotation = Model(
            name="rotation",
            size=2,
            budget=100,
            measure=TRANSFER,
            solve=self._solve_rotation,
            generators=turn_a,
            project=lambda matrix: self._lens_b @ self.rotation_of(matrix) @ self._rays_a,
        )

    def pose(self, matrix: np.ndarray, table: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
        """The R and t of an essential model that put the most matches in front, and a mask of those.

        Noise carries distant points beyond infinity, so they get a tolerance, but no say in the choice.
        """
        left, right = self._singular_vectors(matrix)
        rotations = left @ np.array([_QUARTER_TURN, _QUARTER_TURN.T]) @ right
        rotations *= np.sign(np.linalg.det(rotations[0]))
        a, b = self._directions(table)
        turned = rotations @ a
        # In front of both cameras, b is a positive combination of the turned ray and the translation.
        cosine, a_along, b_along = np.einsum("kin,in->kn", turned, b), left[:, 2] @ turned, left[:, 2] @ b
        of_ray, of_shift = cosine - a_along * b_along, b_along - cosine * a_along
        votes = np.array(
            [
                np.count_nonzero(ahead)
                for side in (of_shift > 0, of_shift < 0)
                for ahead in side & (of_ray > 0)
            ]
        )
        flip, which = divmod(int(votes.argmax()), 2)
        sign = 1 - 2 * flip
        slack = -tolerance * self._rays_b[0, 0] * np.sqrt(abs(1 - a_along[which] ** 2))
        return rotations[which], sign * left[:, 2], np.minimum(of_ray[which], sign * of_shift[which]) >= slack

    def essential_matrix(
        self, matrix: np.ndarray, rotation: np.ndarray | None, translation: np.ndarray | None
    ) -> np.ndarray:
        """An essential model in normalised coordinates; [t]ₓ R, sign included, if the pose is known."""
        if rotation is not None and translation is not None:
            return skew(translation) @ rotation
        left, right = self._singular_vectors(matrix)
        return left[:, :2] @ right[:2]

    def rotation_of(self, homography: np.ndarray) -> np.ndarray:
        """The rotation that comes closest to inducing a homography."""
        return nearest_rotation(self._rays_b @ homography @ self._lens_a)

    def essentials_of(self, homography: np.ndarray) -> list[np.ndarray]:
        """The two essential models under which a plane induces a homography."""
        motion = self._rays_b @ homography @ self._lens_a
        left, values, _ = np.linalg.svd(motion)
        # [t]ₓ H is essential where t is normal to a circular section of H's ellipsoid.
        wide, narrow = np.sqrt(np.maximum(-np.diff(values**2), 1e-30))
        shifts = (wide * left[:, 0] + sign * narrow * left[:, 2] for sign in (1, -1))
        return [self._nearest_essential(self._induced(skew(unit(shift)) @ motion)) for shift in shifts]

    def _induced(self, essential: np.ndarray) -> np.ndarray:
        return self._rays_b.T @ essential @ self._rays_a

    def _singular_vectors(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        left, _, right = np.linalg.svd(self._lens_b.T @ matrix @ self._lens_a)
        return left, right

    def _nearest_essential(self, matrix: np.ndarray) -> np.ndarray:
        left, right = self._singular_vectors(matrix)
        return self._induced(left[:, :2] @ right[:2])

    def _directions(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b = homogeneous(table)
        a, b = self._rays_a @ a, self._rays_b @ b
        return a / np.sqrt((a * a).sum(0)), b / np.sqrt((b * b).sum(0))

    def _normalised(self, samples: np.ndarray) -> np.ndarray:
        samples = samples.copy()
        for x, rays in ((X, self._rays_a), (U, self._rays_b)):
            samples[..., x] = rays[0, 0] * samples[..., x] + rays[0, 1] * samples[..., x + 1] + rays[0, 2]
            samples[..., x + 1] = rays[1, 1] * samples[..., x + 1] + rays[1, 2]
        return samples

    def _solve_essential(self, samples: np.ndarray) -> np.ndarray:
        essentials = solve_with(five_point, 10, self._normalised(samples))
        return essentials @ self._induced(np.eye(9).reshape(9, 3, 3)).reshape(9, 9)

    def _solve_rotation(self, samples: np.ndarray) -> np.ndarray:
        table = np.pad(samples.reshape(-1, samples.shape[2]).T, ((0, 1), (0, 0)))
        a, b = (rays.reshape(3, len(samples), -1) for rays in self._directions(table))
        rotations = nearest_rotation(np.einsum("isk,jsk->sij", b, a))
        return (self._lens_b @ rotations @ self._rays_a).reshape(-1, 9)
