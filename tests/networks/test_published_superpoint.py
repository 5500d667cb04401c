import numpy as np
import pytest
import torch

import tiepoint as tp
from tiepoint.imaging.scale_space import PreparedImage

transformers = pytest.importorskip("transformers")


def test_the_published_layout_gives_what_transformers_gives(tmp_path, camera, caplog):
    torch.manual_seed(0)
    theirs = transformers.SuperPointForKeypointDetection(transformers.SuperPointConfig()).eval()
    for conv in filter(lambda module: isinstance(module, torch.nn.Conv2d), theirs.modules()):
        torch.nn.init.kaiming_normal_(conv.weight), torch.nn.init.normal_(conv.bias, std=0.05)
    theirs.save_pretrained(tmp_path)
    image = camera[100:196, 200:328]
    with torch.no_grad():
        found = theirs(torch.tensor(PreparedImage(tp.Image(image)).grey)[None, None])
    xy = (found.keypoints[0].numpy() * (128, 96)).round()

    described = tp.describe(image, tp.Keypoints.from_points(xy), tmp_path)
    assert np.allclose(described.descriptors, found.descriptors[0], atol=1e-5)
    assert described.descriptor.startswith("superpoint@") and "non-commercial" in caplog.text

    # Theirs go on to take the peaks that only a suppressed one had hidden, and lie on whole pixels.
    ours = tp.detect(image, tp.SuperPoint(weights=tmp_path, radius=4))
    gaps = abs(ours.xy[:, None] - xy).max(2)
    assert gaps.min(1).max() <= 0.5 and len(ours) > 0.6 * len(xy) > 30
    assert np.allclose(ours.scores, found.scores[0, gaps.argmin(1)], atol=1e-5)
