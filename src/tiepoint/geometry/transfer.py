"""The transfer of keypoints, with their frames, by a homography."""

from dataclasses import replace

import numpy as np

from tiepoint.core.keypoints import Keypoints


def transfer_keypoints(keypoints: Keypoints, homography: np.ndarray) -> Keypoints:
    """The keypoints in the other image, with frames mapped by the homography's derivative."""
    mapped = keypoints.xy @ homography[:, :2].T + homography[:, 2]
    xy = mapped[:, :2] / mapped[:, 2:]
    derivative = (homography[:2, :2] - xy[:, :, None] * homography[2, :2]) / mapped[:, 2, None, None]
    return replace(keypoints, xy=xy, frames=derivative @ keypoints.frames)
