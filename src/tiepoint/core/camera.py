"""A calibrated camera: a pinhole behind a lens that follows OpenCV's distortion model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.core.errors import TiepointError
from tiepoint.core.values import Value, checked_array

_COEFFICIENT_COUNTS = (4, 5, 8, 12)
_NEWTON_STEPS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Camera(Value):
    """Intrinsics, in pixels of the upright image.

    Attributes:
        matrix: [[fx, skew, cx], [0, fy, cy], [0, 0, 1]].
        distortion: k1, k2, p1, p2[, k3[, k4, k5, k6[, s1, s2, s3, s4]]], or `None` for an ideal lens.
    """

    matrix: np.ndarray
    distortion: np.ndarray | None = None

    def __post_init__(self) -> None:
        matrix = checked_array("an intrinsic matrix", self.matrix, (3, 3), np.float64)
        if np.linalg.matrix_rank(matrix) < 3:
            raise TiepointError("an intrinsic matrix is singular")
        if abs(np.tril(matrix, -1)).max() > 1e-9 * abs(matrix[2, 2]) or matrix.diagonal().min() <= 0:
            raise TiepointError(
                "an intrinsic matrix must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0"
            )
        self._set(matrix=np.triu(matrix) / matrix[2, 2])
        if self.distortion is not None:
            distortion = checked_array("the distortion", np.ravel(self.distortion), (None,), np.float64)
            if len(distortion) not in _COEFFICIENT_COUNTS:
                raise TiepointError(f"the distortion needs 4, 5, 8 or 12 coefficients, not {len(distortion)}")
            self._set(distortion=distortion if distortion.any() else None)

    def __repr__(self) -> str:
        (fx, _, cx), (_, fy, cy), _ = self.matrix
        lens = "" if self.distortion is None else f", distortion {self.distortion.tolist()}"
        return f"Camera(focal {fx:g} × {fy:g}, centre ({cx:g}, {cy:g}){lens})"

    def distort(self, points: ArrayLike) -> np.ndarray:
        """Where the lens puts (N, 2) pixels of the ideal pinhole image."""
        points = checked_array("points", points, (None, 2), np.float64)
        if self.distortion is None:
            return points
        return self._pixels(_through_lens(self._normalised(points), self.distortion))

    def undistort(self, points: ArrayLike) -> np.ndarray:
        """The ideal pinhole pixels of (N, 2) observed ones; NaN where no ray reaches the pixel."""
        points = checked_array("points", points, (None, 2), np.float64)
        if self.distortion is None:
            return points
        seen = self._normalised(points)
        ideal, step = seen.copy(), 1e-7
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                at = _through_lens(ideal, self.distortion)
                miss = seen - at
                (a, c), (b, d) = (
                    (_through_lens(ideal + nudge, self.distortion) - at) / step
                    for nudge in step * np.eye(2)[:, :, None]
                )
                if not (abs(miss) > 1e-12).any():
                    break
                ideal += np.array([d * miss[0] - b * miss[1], a * miss[1] - c * miss[0]]) / (a * d - b * c)
            # Beyond the radius where the polynomial turns back, its solutions are not rays of the lens.
            ideal[:, ~((abs(miss).max(0) < 1e-9) & (a * d > b * c) & (a + d > 0))] = np.nan
        return self._pixels(ideal)

    def _normalised(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.inv(self.matrix[:2, :2]) @ (points - self.matrix[:2, 2]).T

    def _pixels(self, normalised: np.ndarray) -> np.ndarray:
        return normalised.T @ self.matrix[:2, :2].T + self.matrix[:2, 2]


def as_camera(camera: Camera | ArrayLike) -> Camera:
    """A camera, given one or its intrinsic matrix."""
    return camera if isinstance(camera, Camera) else Camera(camera)  # type: ignore[arg-type]


def as_cameras(cameras: Any) -> tuple[Camera, Camera] | None:
    """The `cameras` option, checked."""
    if cameras is None:
        return None
    try:
        first, second = cameras
    except (TypeError, ValueError):
        raise TiepointError("cameras must be two 3×3 intrinsic matrices or two Camera objects") from None
    return as_camera(first), as_camera(second)


def _through_lens(points: np.ndarray, distortion: np.ndarray) -> np.ndarray:
    """(2, N) normalised coordinates, distorted."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = np.pad(distortion, (0, 12 - len(distortion)))
    x, y = points
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return np.array(
        [
            x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2),
            y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + r2 * s4),
        ]
    )
