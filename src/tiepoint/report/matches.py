"""The picture of a pair and its tie points."""

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.geometry import Geometry
from tiepoint.core.keypoints import Keypoints
from tiepoint.report import marks
from tiepoint.report.canvas import INK, Canvas, Panel
from tiepoint.report.preview import Backdrop, backdrop, check_inside
from tiepoint.report.words import counted, verdict

_WIDTHS = 1800, 2400
_TALLEST = 1600
_MOST_LINES = 48


def draw_matches(a: Backdrop, b: Backdrop, geometry: Geometry) -> np.ndarray:
    """A picture of two images side by side, with their matches.

    Each inlier is a dot of the same colour in both, and lines join up to 48 well-spread ones. The other
    putative matches are red crosses.

    Args:
        a, b: the images, or `Features` for a plain background.

    Returns:
        (H, W, 3) uint8 RGB, with a caption.

    Example: `picture = tp.draw_matches("a.jpg", "b.jpg", found)`
    """
    if not isinstance(geometry, Geometry):
        raise TiepointError(f"geometry must be a Geometry, not {type(geometry).__name__}")
    image_a, image_b = backdrop(a), backdrop(b)
    if geometry.matches is not None:  # the points that were given to `estimate` may lie anywhere
        ends = geometry.points_a, geometry.points_b
        for source, image, xy, name in zip((a, b), (image_a, image_b), ends, "ab", strict=True):
            if not isinstance(source, Keypoints):
                check_inside(xy, image.size, image.name or f"image {name}")
    left, right = _side_by_side(image_a.size, image_b.size)
    canvas = Canvas([left, right], _WIDTHS[0] // 2)
    canvas.show(left, image_a, 0.8)
    canvas.show(right, image_b, 0.8)

    p, q = left.place(geometry.points_a), right.place(geometry.points_b)
    colours = marks.ramp(marks.ranks(p[:, 0]))
    unit = max(canvas.pixels.shape) / 1400
    # Marks shrink as they crowd, so that they never hide the photographs.
    dot = unit * np.clip(32 / max(len(geometry.inliers), 1) ** 0.3, 2.2, 9)
    wrong_a, wrong_b = rejected(geometry)
    outliers = np.concatenate([left.place(wrong_a), right.place(wrong_b)])
    canvas.outlined(
        marks.crosses(outliers, 0.45 * dot + 0.5 * unit), marks.RED, max(0.22 * dot, 1.1), 0.3 * unit
    )
    for points in (p, q):
        canvas.outlined(marks.dots(points), colours, dot, 0.5 * unit)
    joined = marks.spread_out(p, _MOST_LINES)
    lines = np.stack([p[joined], q[joined]], axis=1)
    line = max(0.9 * unit, 0.17 * dot)
    canvas.stroke(lines, INK, line + unit, 0.3)
    canvas.stroke(lines, colours[joined], line, 0.9)
    for points in (p, q):
        canvas.outlined(marks.dots(points[joined]), colours[joined], max(dot, 5.5 * unit), unit)

    note = f" ({len(joined)} joined)" if len(p) > _MOST_LINES else ""
    entries = [(True, counted(len(p), "inlier") + note)]
    entries.append((len(outliers) > 0, counted(len(geometry.inliers) - len(p), "outlier")))
    entries.append((False, verdict(geometry)))
    symbols = np.array(canvas.caption(entries, round(16 * unit)))
    canvas.outlined(marks.dots(symbols[:1]), marks.ramp(np.array([0.4])), 8 * unit, unit)
    canvas.stroke(marks.crosses(symbols[1:], 4 * unit), marks.RED, 1.8 * unit)
    return canvas.pixels


def _side_by_side(size_a: tuple[int, int], size_b: tuple[int, int]) -> tuple[Panel, Panel]:
    """Panels of one height, at the larger image's own resolution if that makes a handy picture."""
    aspect = size_a[0] / size_a[1] + size_b[0] / size_b[1]
    width = np.clip(aspect * max(size_a[1], size_b[1]), *_WIDTHS)
    height = min(width / aspect, _TALLEST)
    left = Panel.scaled(size_a, height / size_a[1])
    return left, Panel.scaled(size_b, height / size_b[1], left.shown[0] + round(width / 150))


def rejected(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Both ends of each rejected match. A result of `estimate` does not know them."""
    if geometry.matches is None or geometry.keypoints_a is None or geometry.keypoints_b is None:
        return np.empty((0, 2)), np.empty((0, 2))
    i, j = geometry.matches[~geometry.inliers].T
    return geometry.keypoints_a.xy[i], geometry.keypoints_b.xy[j]
