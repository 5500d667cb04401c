"""Frames that a network predicts from the patch in the present frame.

Orientation: Yi, Verdie, Fua and Lepetit (2016), and OriNet. Affine shape: AffNet (Mishkin, Radenović and
Matas, 2018). A shape keeps the vertical, so it comes before the orientation.
"""

from dataclasses import replace

import numpy as np

from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.runtime.frames import rotations, shapes
from tiepoint.networks.runtime.trained import Trained
from tiepoint.roles import Refiner


class LearnedOrientation(Trained, Refiner):
    """Rotates each frame to one learned direction."""

    role = "orientation"
    orients = True

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        return replace(keypoints, frames=keypoints.frames @ rotations(self.model.run(space, keypoints), np))


class LearnedShape(Trained, Refiner):
    """Stretches each frame to undo the tilt of the surface, and keeps its area."""

    role = "shape"

    def refine(self, space: PreparedImage, keypoints: Keypoints) -> Keypoints:
        """The same keypoints, as ellipses."""
        return replace(keypoints, frames=keypoints.frames @ shapes(self.model.run(space, keypoints), np))
