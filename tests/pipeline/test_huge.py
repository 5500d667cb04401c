"""The paths for huge images, on small ones: the limits are lowered instead."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import skimage.data
import tifffile
from scenes import photograph, texture, transfer
from scipy import ndimage
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.imaging.grey_reader import read_unless_huge
from tiepoint.pipeline.extract import describe_keypoints
from tiepoint.pipeline.method import resolve_method
from tiepoint.pipeline.tiled import describe_tiled

SLANT = np.array([[0.98, -0.1, 60.3], [0.1, 0.98, -40.6], [1e-5, 2e-5, 1]])
CORNERS = np.array([(0, 0), (1499, 0), (0, 1499), (1499, 1499)])


@pytest.fixture
def lower_limits(monkeypatch):
    def lower():
        monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 300_000)
        monkeypatch.setattr("tiepoint.formats.image.tiff.windows._CACHE_BYTES", 1 << 20)
        monkeypatch.setattr("tiepoint.pipeline.tiled.TILE", 512)
        monkeypatch.setattr("tiepoint.pipeline.coarse_to_fine._OVERVIEW_PIXELS", 100_000)
        monkeypatch.setattr("tiepoint.pipeline.coarse_to_fine._GRID", 3)

    return lower


@pytest.fixture(scope="module")
def scene():
    """Its contrast grows from left to right, so a tile's own range is not the image's."""
    large = ndimage.zoom(texture((188, 188), 1), 8, order=3)[:1500, :1500]
    return ((texture((1500, 1500)) + large) * np.linspace(12_000, 25_000, 1500) + 2000).astype(np.uint16)


@pytest.mark.parametrize("spread", [0, 0.5])
def test_tiles_find_what_the_whole_image_does(scene, lower_limits, spread):
    mask = np.ones(scene.shape, bool)
    mask[400:600, 450:700] = False
    whole = tp.extract(scene, max_features=4000, mask=mask, spread=spread)
    lower_limits()
    tiled = tp.extract(scene, max_features=4000, mask=mask, spread=spread)
    assert len(tiled) == 4000 and tiled.size == whole.size
    first, second = (np.c_[x.keypoints.xy, x.keypoints.frames[:, :, 0]] for x in (whole, tiled))
    distances, rows = KDTree(second).query(first)
    scales, same = whole.keypoints.scales, distances < 0.01
    assert same[scales < 10].mean() > 0.99
    assert (scales > 10).sum() > 100 and (distances < 0.1 * scales)[scales > 10].mean() > 0.9
    at_joins = (abs((whole.keypoints.xy + 256) % 512 - 256) < 8).any(1)
    assert same[at_joins & (scales < 10)].mean() > 0.98
    assert abs(whole.descriptors[same].astype(int) - tiled.descriptors[rows[same]]).mean() < 0.1
    close = [len(KDTree(frames).query_pairs(0.5)) for frames in (first, second)]
    assert close[1] <= close[0] + 4  # duplicates along the joins would be dozens


def test_threads_do_not_change_tiled_keypoints(scene, lower_limits, set_threads):
    lower_limits()
    set_threads(1)
    one = tp.detect(scene[:700, :900], max_features=500)
    set_threads(3)
    assert np.array_equal(tp.extract(scene[:700, :900], max_features=500).keypoints.xy, one.xy)


def test_windows_reach_full_precision(scene, lower_limits):
    lower_limits()
    mask = np.ones(scene.shape, bool)
    mask[:, 700:900] = False
    found = tp.match(scene, photograph(scene, SLANT, 2), masks=(mask, None))
    assert found.model == "homography" and found.tried[-1] == "windows"
    assert abs(transfer(found.matrix, CORNERS) - transfer(SLANT, CORNERS)).max() < 0.03
    assert not (abs(found.points_a[:, 0] - 800) < 99).any()
    assert np.allclose(found.keypoints_a.xy[found.matches[found.inliers, 0]], found.points_a)


def test_windows_follow_a_scene_in_depth(lower_limits):
    lower_limits()
    found = tp.match(*skimage.data.stereo_motorcycle()[:2])
    assert found.model == "fundamental" and found.tried[-1] == "windows"
    assert np.median(abs(found.points_a - found.points_b)[:, 1]) < 0.2


def test_a_small_image_is_found_in_a_huge_one(scene, lower_limits):
    lower_limits()
    assert np.array_equal(tp.align(scene, scene[700:800, 400:510]).image, scene[700:800, 400:510])
    assert not tp.match(scene[:600, :600], texture((600, 600), 5))


def test_tiffs_are_aligned_without_being_whole_in_memory(scene, lower_limits, tmp_path):
    lower_limits()
    moving, reference, output = (tmp_path / name for name in ("m.tif", "r.tif", "out.tif"))
    tifffile.imwrite(moving, scene, compression="zlib")
    tifffile.imwrite(reference, tp.warp(scene, SLANT, scene.shape), tile=(128, 128))
    result = tp.align(moving, reference, output=output)
    assert result.image is None
    assert abs(transfer(result.geometry.matrix, CORNERS) - transfer(SLANT, CORNERS)).max() < 0.03
    expected = tp.warp(scene, result.geometry.matrix, scene.shape)
    assert abs(tifffile.imread(output).astype(int) - expected).max() <= 1

    tifffile.imwrite(moving, np.tile(scene, (4, 4)), tile=(256, 256))
    shift = tp.Transform(matrices=[SLANT], moving_size=(6000, 6000), size=(6000, 6000))
    tracemalloc.start()
    tp.align(moving, shift, output=output)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 6000 * 2 / 3


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
        {"tile": (32, 48)},
        {"tile": (64, 64), "compression": "zstd", "byteorder": ">"},
    ],
)
def test_any_window_of_any_tiff_is_its_array_s(tmp_path, monkeypatch, planar, storage):
    monkeypatch.setattr("tiepoint.formats.image.tiff.windows._BLOCK", (40, 50))
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 65535, (150, 170, 3), np.uint16)
    stored = pixels if planar == "contig" else np.moveaxis(pixels, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=planar, **storage)
    monkeypatch.setattr("tiepoint.formats.image.pixels.HUGE", 0)
    windows = tp.open_image(tmp_path / "a.tif").plane(0)
    assert not isinstance(windows, np.ndarray)
    assert np.array_equal(windows[:, :], pixels)
    for top, left, height, width in rng.integers(0, 149, (20, 4)):
        window = np.s_[top : top + height + 1, left : left + width + 1]
        assert np.array_equal(windows[window], pixels[window])


def test_a_damaged_tile_names_its_file(scene, lower_limits, tmp_path):
    lower_limits()
    tifffile.imwrite(tmp_path / "a.tif", scene, tile=(256, 256), compression="zlib")
    with (tmp_path / "a.tif").open("r+b") as file:
        file.seek(1_000_000)
        file.write(bytes(1000))
    with pytest.raises(tp.TiepointError, match=r"a\.tif.*damaged"):
        tp.detect(tmp_path / "a.tif")


def test_tiles_describe_given_keypoints_as_the_whole_image_does(scene, lower_limits):
    image, descriptor = scene[:700, :1100], resolve_method("tienet").descriptor
    keypoints = tp.Keypoints.join([tp.detect(image, max_features=800), tp.Keypoints.from_points([(-9, 900)])])
    whole, describe = tp.describe(image, keypoints), partial(describe_keypoints, descriptor=descriptor)
    lower_limits()
    tiled = describe_tiled(greys := read_unless_huge(image), keypoints, describe)
    differences, large = abs(whole.descriptors.astype(int) - tiled.descriptors).mean(1), keypoints.scales > 10
    assert tiled.size == whole.size and differences[~large].mean() < 0.1
    assert large.sum() > 10 and differences[large].mean() < 0.1 * abs(whole.descriptors / 1).mean()
    assert describe_tiled(greys, keypoints[:0], describe).descriptors.shape == whole.descriptors[:0].shape


@pytest.mark.parametrize(
    "detector", [tp.Orb(), tp.Brisk(octaves=3), tp.Surf(), tp.Mser(max_area=1500)], ids=repr
)
def test_reduced_copies_add_no_sizes_beyond_a_detector_s_own(scene, lower_limits, detector):
    whole = tp.detect(scene[:700, :900], detector, max_features=1000).scales
    lower_limits()
    tiled = tp.detect(scene[:700, :900], detector, max_features=1000).scales
    assert tiled.max() == pytest.approx(whole.max(), rel=0.25)
    assert np.mean(tiled > 10) == pytest.approx(np.mean(whole > 10), abs=0.1)


@pytest.mark.parametrize("least", [8, 2000])
def test_regions_of_every_size_are_found_and_described_in_tiles(lower_limits, least):
    radii = np.array([5, 9, 13.6, 13.8, 14, 14.4, 20, 30, 45])  # the first level ends at 14.1
    centres = 130 + 210 * np.indices((3, 3)).reshape(2, -1).T
    apart = np.linalg.norm(np.indices((700, 700)).T[:, :, None] - centres, axis=3)
    image = np.uint8(200 * (apart > radii).all(2))
    method = [tp.Mser(min_area=least, upright=True), "contour-sift"]
    lower_limits()
    features = tp.extract(image, method)
    for centre, radius in zip(centres, radii, strict=True):
        near = np.linalg.norm(features.keypoints.xy - centre, axis=1) < 2
        assert near.any() == (np.pi * radius**2 > least), radius
    assert np.array_equal(tp.describe(image, features.keypoints, method).descriptors, features.descriptors)
