import numpy as np
import PIL.Image
from scenes import texture

import tiepoint as tp


def test_a_collection_matches_as_on_the_cpu(device, tmp_path):
    pixels = np.uint8(255 * texture((20, 150)))
    for name, left in {"a": 0, "b": 6, "c": 10}.items():
        PIL.Image.fromarray(pixels[:, left : left + 140]).save(tmp_path / f"{name}.png")
    (tmp_path / "broken.png").write_bytes(b"none")
    options = {"method": "sift", "max_features": 32, "effort": "fast"}
    cpu, gpu = (
        tp.match_all(tmp_path, store=tmp_path / f"{x}.db", device=x, **options) for x in ("cpu", "cuda")
    )
    assert gpu.groups == cpu.groups == ((0, 1, 2),) and list(gpu.unreadable) == ["broken.png"]
    for found, expected in zip(gpu.pairs(), cpu.pairs(), strict=True):
        assert abs(len(found.matches) - len(expected.matches)) <= 2
        shifts = (
            gpu.keypoints(found.a).xy[found.matches[:, 0]] - gpu.keypoints(found.b).xy[found.matches[:, 1]]
        )
        assert np.allclose(
            np.median(shifts, axis=0), [np.diff([0, 6, 10])[found.a : found.b].sum(), 0], atol=0.1
        )

    kept = gpu.features(0).descriptors
    PIL.Image.fromarray(pixels[:, 3:143]).save(tmp_path / "d.png")
    mixed = tp.match_all(tmp_path, store=gpu.path, **options)
    assert mixed.pair_count == 6 and np.array_equal(mixed.features(0).descriptors, kept)
