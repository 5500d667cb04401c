"""The largest rectangle that holds no empty pixel."""

import numpy as np

from tiepoint.compute.kernel import kernel
from tiepoint.formats.image.pixels import Pixels, strips_of


def largest_rectangle(mask: Pixels) -> tuple[int, int, int, int]:
    """Top, left, height and width, within an (H, W) mask."""
    (heights, stack), best = np.zeros((2, mask.shape[1] + 1), np.int64), (0, 0, 0, 0)
    for rows in strips_of(mask):
        top, left, height, width = _sweep(np.array(mask[rows, :], bool, order="C"), heights, stack)
        if height * width > best[2] * best[3]:
            best = rows.start + top, left, height, width
    return best


@kernel
def _sweep(mask: np.ndarray, heights: np.ndarray, stack: np.ndarray) -> tuple[int, int, int, int]:
    """Each row is the foot of a histogram, whose rectangles a stack of rising columns finds."""
    best = (0, 0, 0, 0)
    for y in range(len(mask)):
        for x in range(mask.shape[1]):
            heights[x] = heights[x] + 1 if mask[y, x] else 0
        count = 0
        for x in range(len(heights)):
            while count and heights[stack[count - 1]] >= heights[x]:
                count -= 1
                height, left = heights[stack[count]], stack[count - 1] + 1 if count else 0
                if height * (x - left) > best[2] * best[3]:
                    best = (y + 1 - height, left, height, x - left)
            stack[count] = x
            count += 1
    return best
