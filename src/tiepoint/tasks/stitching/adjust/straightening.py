"""The frame that tie points leave open: which way is up, and from where a flat scene is seen."""

import math

import numpy as np

_LEVEL = 0.005  # how much the cameras are taken to look at the horizon, where their sides cannot tell
_CORNERS = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) * math.sqrt(0.5)


def level(rotations: np.ndarray) -> np.ndarray:
    """The rotation of the world that levels (N, 3, 3) cameras and turns the middle of their view to +z.

    People seldom twist a camera, so the vertical is the normal of the cameras' sides (Brown and Lowe).
    """
    right, down, forward = rotations[..., 0], rotations[..., 1], rotations[..., 2]
    usual = _least_seen(right, forward, down.mean(0))
    # An image that is stored on its side has its level edge along y.
    sideways = np.abs(right @ usual) > np.maximum(np.abs(down @ usual), 0.5)
    right = np.where(sideways[:, None], down, right)
    vertical = _least_seen(right, forward, usual)
    ahead = np.cross(right[0], vertical)
    ahead = ahead / np.linalg.norm(ahead)
    side = np.cross(vertical, ahead)
    azimuths = np.sort(np.arctan2(forward @ side, forward @ ahead))
    gaps = np.diff(azimuths, append=azimuths[0] + 2 * np.pi)
    middle = azimuths[gaps.argmax()] + gaps.max() / 2 + np.pi
    ahead = math.cos(middle) * ahead + math.sin(middle) * side
    return np.array([np.cross(vertical, ahead), vertical, ahead])


def _least_seen(right: np.ndarray, forward: np.ndarray, sense: np.ndarray) -> np.ndarray:
    """The direction most nearly normal to `right`, on the side of `sense`. A few strays are outvoted."""
    vertical = sense / max(np.linalg.norm(sense), 1e-9)
    for tolerance in (0.5, 0.2, 0.1):
        weights = (1 + (right @ vertical / tolerance) ** 2) ** -2
        vertical = np.linalg.eigh(right.T * weights @ right + _LEVEL * forward.T @ forward)[1][:, 0]
    return vertical * math.copysign(1, vertical @ sense)


def face_on(matrices: np.ndarray) -> np.ndarray:
    """The homography of the plane under which (N, 3, 3) flat images best keep their shape and size."""
    # In the frame where every image is most nearly affine, the horizon is their common line at infinity.
    corners = matrices @ np.vstack([_CORNERS, np.ones(4)])
    corners /= corners[:, 2:].mean(2, keepdims=True)
    spread = (corners - corners.mean(2, keepdims=True)).transpose(0, 2, 1).reshape(-1, 3)
    frame = np.eye(3)
    if np.isfinite(spread).all():
        frame[2, :2] = np.linalg.lstsq(spread[:, :2], -spread[:, 2])[0]
    (xx, xy), (yx, yy) = _at_centres(frame @ matrices).transpose(1, 2, 0)
    turns = (xx + yy + 1j * (yx - xy)) / 2
    usual = turns[(np.abs(np.angle(turns / turns[:, None])) < 0.5).sum(1).argmax()]
    angle = np.angle(usual) + np.median(np.angle(turns / usual))
    cos, sin = np.array([math.cos(angle), math.sin(angle)]) / np.median(np.abs(turns))
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ frame


def stretch(matrices: np.ndarray, radii: np.ndarray) -> float:
    """The largest ratio of the scales within one flat image; infinite if it reaches the horizon."""
    depths = matrices[:, 2:, :2] @ _CORNERS * radii[:, None, None] + matrices[:, 2:, 2:]
    return float(((depths.max(2) / depths.min(2)) ** 2).max()) if depths.min() > 0 else math.inf


def _at_centres(matrices: np.ndarray) -> np.ndarray:
    """(N, 2, 2): each homography's derivative at the origin."""
    scaled = matrices / matrices[:, 2:, 2:]
    return scaled[:, :2, :2] - scaled[:, :2, 2:] * scaled[:, 2:, :2]
