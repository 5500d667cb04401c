import numpy as np
import pytest
import torch

import tiepoint as tp
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.imaging.sampler import sample
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.networks.layers.transformer import Atlas, levels_of

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "layout", [PatchLayout(), PatchLayout(16, (6, 20)), PatchLayout(24, (32,), inner=1.5)]
)
def test_it_reads_what_the_sampler_reads(layout, camera):
    spaces = [PreparedImage(tp.Image(image)) for image in (camera[:90, 200:333], camera)]
    atlas, random = Atlas([levels_of(space.pyramid) for space in spaces], CPU), np.random.default_rng(0)
    points, blurs = np.array([g.points for g in layout.grids]), np.float32([g.blur for g in layout.grids])
    for index, space in enumerate(spaces):
        keypoints = tp.Keypoints.from_points(
            random.uniform(-0.1, 1.1, (99, 2)) * space.size,
            scales=2 ** random.uniform(-1, 6, 99),
            angles=random.uniform(0, 7, 99),
        )
        x, y = torch.tensor(
            np.einsum("nij,gpj->ingp", keypoints.frames, points) + keypoints.xy.T[..., None, None]
        )
        read = atlas.sample(torch.full((99,), index), x, y, torch.tensor(keypoints.scales[:, None] * blurs))
        assert np.allclose(read.flatten(1), sample(space.pyramid, keypoints, layout.grids), atol=2e-3)


def test_its_gradient_is_the_images():
    y, x = np.indices((64, 64))
    atlas = Atlas([levels_of(PreparedImage(tp.Image(x + 3.0 * y)).pyramid)], CPU)
    at = torch.tensor([30.3, 20.6], requires_grad=True)
    atlas.sample(torch.zeros(1, dtype=torch.long), *at.view(2, 1, 1, 1), torch.ones(1, 1)).sum().backward()
    assert np.allclose(at.grad, np.array([1, 3]) / 252, rtol=0.05)
