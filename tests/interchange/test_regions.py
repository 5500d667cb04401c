"""Lowe's and Oxford's text files, against records worked out from the formats' definitions."""

from dataclasses import replace

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.cli import main
from tiepoint.descriptors.learned import CENTRE
from tiepoint.formats.interchange.conventions import SIGNED_ZERO


@pytest.fixture(scope="module")
def features(camera):
    return tp.extract(camera, "sift", max_features=400)


def test_lowe_has_rows_first_and_angles_anticlockwise(tmp_path):
    keypoints = tp.Keypoints.from_points([(10, 20)], scales=2, angles=0.5)
    tp.save(tp.Features(keypoints, np.arange(128, dtype=np.uint8)[None]), tmp_path / "a.key")
    lines = [[float(word) for word in line.split()] for line in (tmp_path / "a.key").read_text().splitlines()]
    assert lines[:3] == [[1, 128], [20, 10, 2, -0.5], list(range(20))]
    assert [len(line) for line in lines[2:]] == [20] * 6 + [8]


def test_an_oxford_ellipse_runs_through_the_frame_at_three_sigma(tmp_path):
    frame = np.array([[2, 1], [-0.5, 3]])
    tp.save(
        tp.Features(tp.Keypoints([(10, 20)], [frame], [1]), np.float32([[0.1, -2]])), tmp_path / "a.oxford"
    )
    width, count, x, y, a, b, c, *row = map(float, (tmp_path / "a.oxford").read_text().split())
    assert (width, count, x, y, row) == (2, 1, 10, 20, pytest.approx([0.1, -2]))
    dx, dy = 3 * frame @ [np.cos(np.arange(7)), np.sin(np.arange(7))]
    assert np.allclose(a * dx**2 + 2 * b * dx * dy + c * dy**2, 1)
    back = tp.load(tmp_path / "a.oxford").keypoints.frames[0]
    assert np.allclose(back @ back.T, frame @ frame.T) and back[0, 1] == 0


def test_a_length_of_one_may_also_be_a_descriptor(tmp_path):
    (tmp_path / "a.oxford").write_text("1\n2\n1 2 1 0 1 7\n3 4 1 0 1 9\n")
    assert tp.load(tmp_path / "a.oxford").descriptors.tolist() == [[7], [9]]


def test_regions_without_descriptors_can_be_described(tmp_path, camera):
    (tmp_path / "a.haraff").write_bytes(
        b"\xef\xbb\xbf1.0\r\n2\r\n100 200 0.01 0 0.01\r\n300\t99 4e-2 0 1e-2\r\n\r\n"
    )
    found = tp.load(tmp_path / "a.haraff")
    assert found.descriptors.shape == (2, 0)
    assert np.allclose(found.keypoints.frames * 3, [np.diag([10, 10]), np.diag([5, 10])])
    assert len(tp.describe(camera, found.keypoints)) == 2


@pytest.mark.parametrize("suffix", [".key", ".oxford"])
@pytest.mark.parametrize("count", [0, 1, 400])
def test_features_come_back(tmp_path, features, suffix, count, monkeypatch):
    monkeypatch.setattr("tiepoint.formats.text.tables._BLOCK", 5000)
    tp.save(features[:count], tmp_path / f"é 图{suffix}")
    back = tp.load(tmp_path / f"é 图{suffix}")
    assert back.descriptors.dtype == np.uint8 and np.array_equal(
        back.descriptors, features.descriptors[:count]
    )
    assert np.allclose(back.keypoints.xy, features.keypoints.xy[:count], atol=1e-3)
    assert np.allclose(back.keypoints.scales, features.keypoints.scales[:count], atol=1e-3)


@pytest.mark.parametrize("suffix", [".key", ".oxford"])
def test_the_files_hold_stored_pixels(tmp_path, suffix):
    upright = tp.Features(tp.Keypoints.from_points([(10, 20)]), np.ones((1, 4), np.uint8), size=(40, 60))
    tp.save(replace(upright, orientation=6), tmp_path / f"a{suffix}")
    assert tp.load(tmp_path / f"a{suffix}").keypoints.xy.tolist() == [[20, 29]]


@pytest.mark.parametrize("suffix", [".key", ".oxford"])
def test_the_commands_write_and_match_them(tmp_path, camera, suffix, capsys):
    from tiepoint.formats.image.writing import write_image

    for name, pixels in {"a": camera, "b": np.rot90(camera)}.items():
        write_image(pixels, tmp_path / f"{name}.png")
        assert (
            main(["features", f"{tmp_path}/{name}.png", "-n", "300", "-o", f"{tmp_path}/{name}{suffix}"]) == 0
        )
    assert main(["match", f"{tmp_path}/a{suffix}", f"{tmp_path}/b{suffix}", "-o", f"{tmp_path}/ab.npz"]) == 0
    assert np.allclose(tp.load(tmp_path / "ab.npz").matrix, [[0, 1, 0], [-1, 0, 511], [0, 0, 1]], atol=0.1)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.key", "2 2\n1 2 3 0 7 7", "promises 2 features of 6 numbers each, but 6 follow"),
        ("a.key", "1 2\n1,5 2 3 0 7 7", "only numbers.*1,5"),
        ("a.key", "1 2\n1 2 3 0 7 300", "feature 1 has a descriptor that is not bytes"),
        ("a.key", "1 2\n1 2 0 0 7 7", "no positive scale"),
        ("a.key", "1 2\n1 nan 3 0 7 7", "NaN"),
        ("a.key", "1 1e30 5", "promises"),
        ("a.key", "1.5 2", "two whole numbers"),
        ("a.key", "99999999999 128", "promises"),
        ("a.oxford", "1.0\n2\n1 2 1 0 1\n1 2 1 2 1", "feature 2 is no ellipse"),
        ("a.oxford", "", "empty"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(tp.TiepointError, match=f"{name}.*{cause}"):
        tp.load(tmp_path / name)


def test_what_a_format_cannot_hold_leaves_no_file(tmp_path, features):
    floats, bits = (
        replace(features, descriptors=features.descriptors / 2),
        replace(features, metric="hamming"),
    )
    for result, name in [(floats, "a.key"), (bits, "a.oxford"), (tp.match(features, features), "a.key")]:
        with pytest.raises(tp.TiepointError, match="cannot write"):
            tp.save(result, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_exports_know_the_learned_descriptors_zero():
    assert SIGNED_ZERO == CENTRE
