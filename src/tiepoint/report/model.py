"""The picture of a reconstruction: its points and cameras, from above and from behind the cameras."""

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.reconstruction import Model, Shot
from tiepoint.report import marks
from tiepoint.report.canvas import INK, Canvas, Panel
from tiepoint.report.words import counted

_PLAN, _VIEW = (800, 900), (1200, 900)
_MARGIN = 40
_STRAY_PERCENT = 1.0  # of the points, on each side, may fall outside a panel
_TILT, _SWING = np.radians(28), np.radians(20)
_CAMERA_SIZE = 0.03  # of the scene's extent
_PYRAMID = [0, 1, 2, 0, 3, 4, 1, 0, 4, 3, 2]  # one stroke through the apex and the image's four corners


def draw_model(model: Model) -> np.ndarray:
    """A picture of a reconstruction. Cameras are pyramids, from yellow to blue in the order of names.

    Args:
        model: from `reconstruct`.

    Returns:
        (H, W, 3) uint8 RGB, with a caption.

    Example: `tp.save(tp.draw_model(model), "model.png")`
    """
    if not isinstance(model, Model) or not model:
        raise TiepointError(f"there is no model to draw in {model!r}")
    shots = list(model.shots.values())
    level = _level_axes(shots)
    centres = np.array([shot.centre for shot in shots])
    depth = _CAMERA_SIZE * np.linalg.norm(np.subtract(*_bounds(model.points @ level.T, centres @ level.T)))
    pyramids = np.array([_pyramid(shot, depth) for shot in shots])
    plan = _panel(model, pyramids, _looking(np.pi / 2, 0) @ level, _PLAN)
    view = _panel(model, pyramids, _looking(_TILT, _SWING) @ level, _VIEW)

    sheet = _sheet((_PLAN[0] + _VIEW[0] + 8, _PLAN[1]))
    sheet.pixels[:, : _PLAN[0]], sheet.pixels[:, -_VIEW[0] :] = plan, view
    sheet.caption([(False, totals(model)), (False, "Left: from above")], 22)
    return sheet.pixels


def totals(model: Model) -> str:
    """What the model holds, in one line."""
    photographs = counted(len(model.shots) + len(model.left_out), "photograph")
    if not model:
        return f"No model from {photographs}"
    points = counted(len(model.points), "point")
    return f"{len(model.shots):,} of {photographs}, {points}, mean reprojection error {model.error:.2f} px"


def _level_axes(shots: list[Shot]) -> np.ndarray:
    """Rows right, down and ahead. People tilt cameras freely but rarely roll them, so down is the direction
    most nearly across all their x axes; where that leaves a choice, their y axes make it."""
    rights, downs, aheads = np.array([shot.rotation for shot in shots]).transpose(1, 0, 2)
    down = np.linalg.eigh(rights.T @ rights + 0.02 * aheads.T @ aheads)[1][:, 0]
    down *= np.sign(down @ downs.sum(0)) or 1
    right = rights[np.argmax(rights @ rights.sum(0))]  # of the most typical camera
    ahead = np.cross(right, down)
    if np.linalg.norm(ahead) < 0.1:
        return shots[0].rotation
    ahead /= np.linalg.norm(ahead)
    return np.array([np.cross(down, ahead), down, ahead])


def _looking(tilt: float, swing: float) -> np.ndarray:
    """The axes of a viewer who turns by `swing` and then looks down by `tilt`."""
    (ct, cs), (st, ss) = np.cos([tilt, swing]), np.sin([tilt, swing])
    return np.array([[1, 0, 0], [0, ct, -st], [0, st, ct]]) @ np.array([[cs, 0, ss], [0, 1, 0], [-ss, 0, cs]])


def _pyramid(shot: Shot, depth: float) -> np.ndarray:
    corners = np.array([(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]) * (*shot.size, 1)
    rays = corners @ np.linalg.inv(shot.camera.matrix).T
    rays *= depth / np.linalg.norm(rays, axis=1).max()
    return (shot.centre + np.vstack([np.zeros(3), rays @ shot.rotation]))[_PYRAMID]


def _bounds(points: np.ndarray, cameras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a box round every camera and all but the stray points."""
    ends = np.percentile(points, (_STRAY_PERCENT, 100 - _STRAY_PERCENT), axis=0) if len(points) else cameras
    both = np.vstack([ends, cameras])
    return both.min(0), both.max(0)


def _panel(model: Model, pyramids: np.ndarray, axes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    points, pyramids = model.points @ axes.T, pyramids @ axes[:2].T
    low, high = _bounds(points[:, :2], pyramids.reshape(-1, 2))
    zoom = np.min((np.array(size) - 2 * _MARGIN) / np.maximum(high - low, 1e-12))
    shift = np.array(size) / 2 - zoom * (low + high) / 2

    canvas, order = _sheet(size), np.argsort(-points[:, 2])
    canvas.pixels[...] = INK
    lit = 255 * (0.12 + 0.88 * (model.colours[order] / 255) ** 0.75)  # dark points must show too
    dot = np.clip(40 / max(len(points), 1) ** 0.3, 1.3, 6)
    canvas.stroke(marks.dots(zoom * points[order, :2] + shift), lit, dot)
    canvas.outlined(zoom * pyramids + shift, marks.ramp(np.linspace(0, 1, len(pyramids))), 1.5, 0.7)
    return canvas.pixels


def _sheet(size: tuple[int, int]) -> Canvas:
    return Canvas([Panel(size, size)], 0)
