"""Images and pairs whose truth is known."""

import cv2
import numpy as np
from scipy import ndimage


def blob(shape, x, y, sigma):
    rows, columns = np.indices(shape)
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))


def texture(shape, seed=0):
    """Noise with detail at every scale, from 0 to 1."""
    rng = np.random.default_rng(seed)
    total = sum(sigma * ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in (1, 2, 4, 8))
    return ((total - total.min()) / np.ptp(total)).astype(np.float32)


def checkerboard(side, square):
    return (np.indices((side, side)) // square).sum(0).astype(np.uint8) % 2 * 255


def transfer(matrix, points):
    mapped = np.c_[points, np.ones(len(points))] @ matrix.T
    return mapped[:, :2] / mapped[:, 2:]


def turn(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def about_centre(image, linear):
    """The 3×3 matrix of a linear map that keeps the image's centre."""
    centre, matrix = (np.array(image.shape[1::-1]) - 1) / 2, np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear, centre - linear @ centre
    return matrix


def photograph(image, matrix, oversampling=4):
    """The image under a homography, as a sensor would record it: each pixel is the mean over its area."""
    k, size = oversampling, np.array(image.shape[1::-1])
    finer = np.array([[k, 0, (k - 1) / 2], [0, k, (k - 1) / 2], [0, 0, 1]])
    large = cv2.warpPerspective(np.float32(image), finer @ matrix, k * size, flags=cv2.INTER_LANCZOS4)
    return cv2.resize(large, size, interpolation=cv2.INTER_AREA)
