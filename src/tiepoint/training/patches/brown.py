"""Training pairs from a Brown (PhotoTour) folder."""

import numpy as np

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import quoted
from tiepoint.formats.interchange.brown import ACROSS, PATCH, RADIUS, read_points, read_sheet
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.layers.transformer import levels_of
from tiepoint.training.data import Data
from tiepoint.training.job import Job
from tiepoint.training.patches.bank import Bank, PatchScene, banks


def brown_data(job: Job) -> Data[Bank]:
    """All pairs of patches of one point that share a sheet. Each of the first sheets is a scene."""
    folder, points = job.pictures, read_points(job.pictures)

    def scene(span: tuple[int, int]) -> PatchScene:
        number, shown = span[0] // ACROSS**2, points[slice(*span)]
        sheet = read_sheet(folder, number)
        pairs = np.random.default_rng([job.seed, number]).permutation(
            np.argwhere(np.triu(shown[:, None] == shown, 1))
        )
        frames = np.zeros((len(pairs), 2, 2, 3))
        frames[..., :2] = np.eye(2) * PATCH / (2 * RADIUS)
        frames[..., 2] = (np.stack([pairs % ACROSS, pairs // ACROSS], 2) + 0.5) * PATCH - 0.5
        images, slips = [levels_of(PreparedImage(sheet).pyramid)], np.tile(np.eye(2), (len(pairs), 1, 1))
        return PatchScene(
            images, np.zeros_like(pairs), frames, slips, shown[pairs[:, 0]], np.zeros((len(pairs), 3))
        )

    sheets = threads.spans(len(points), ACROSS**2)[: job.scenes]
    made = [[one] for one in threads.run(scene, sheets) if len(one.views)]
    if len(made) < 2:
        raise TiepointError(
            f"training needs two sheets with matching patches, but {quoted(folder)} has {len(made)}"
        )
    return banks(made, "brown", job.device, RADIUS * (1 - 1 / PATCH))
