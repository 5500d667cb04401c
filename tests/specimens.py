"""Views of a specimen through an instrument that puts the same marks on all of them."""

import cv2
import numpy as np

INSTRUMENTS = ("dust", "hot pixels", "grid")


def _spots(rng, shape, count, radii):
    canvas = np.zeros(shape, np.float32)
    for _ in range(count):
        centre = rng.integers(0, shape[::-1]).tolist()
        cv2.circle(canvas, centre, int(rng.integers(*radii)), rng.uniform(0.4, 1), -1)
    return cv2.GaussianBlur(canvas, (0, 0), 1.2)


def specimen(instrument, seed, x, y):
    """The 8-bit view of 320 × 240 pixels whose corner is (x, y) in one of many scenes."""
    cells = _spots(np.random.default_rng(seed), (300, 500), 150, (2, 9))
    image, marks = 170 - 100 * cells[y : y + 240, x : x + 320], np.random.default_rng(99)
    if instrument == "dust":
        image *= 1 - 0.8 * _spots(marks, image.shape, 40, (2, 6))
    elif instrument == "hot pixels":
        image[tuple(marks.integers(0, image.shape, (400, 2)).T)] = 255
    else:
        image[::40], image[:, ::40] = 255, 255
    return np.uint8((image + np.random.default_rng([seed, x, y]).normal(0, 2, image.shape)).clip(0, 255))
